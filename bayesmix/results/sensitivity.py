"""How far a posterior depends on its priors, by power-scaling."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils.arguments import one_or_several
from bayesmix._utils.arrays import Params
from bayesmix._utils.display import quote
from bayesmix.errors import InputError
from bayesmix.inference.programs import program
from bayesmix.kernels.log_density import evaluate
from bayesmix.results import report
from bayesmix.results.idata import dataset
from bayesmix.results.posterior import MixturePosterior

SENSITIVE = 0.05  # the limit that Kallioinen et al. (2024) advise
CONFLICT = "the prior and the data may conflict"
WEAK_DATA = "the data say little beside the prior"


def log_priors(posterior: MixturePosterior) -> Params:
    """Return each variable's log prior density (S,), given those above it and with no Jacobian."""
    problem = replace(posterior.problem, latent=False)
    layout = problem.coordinates.layout
    positions = problem.coordinates.position(posterior.values)
    chosen = np.eye(len(layout.names))
    density = program(problem, "flat_log_prior", [chosen[0]])
    found = {}
    for name, only in zip(layout.names, chosen):
        table = density.table([only])
        found[name], _ = evaluate(
            density.address, np.full(len(positions), table.ctypes.data, np.intp), positions
        )
    return found


def _scaled_variables(posterior: MixturePosterior, priors: Any) -> list[str]:
    available = posterior.problem.prior.top_level
    names = list(dict.fromkeys(available.values()))
    wanted = names if priors is None else list(one_or_several(priors))
    if (unknown := [name for name in wanted if name not in names]) or not wanted:
        raise InputError(f"There is no prior {quote(unknown)} to scale. Choose from {quote(names, 30)}.")
    return [variable for variable, prior in available.items() if prior in wanted]


def sensitivity_table(posterior: MixturePosterior, priors: Any) -> pd.DataFrame:
    import arviz_stats  # slow to import
    import xarray as xr

    problem = posterior.problem
    scaled = _scaled_variables(posterior, priors)
    of_variables = log_priors(posterior)
    sums = problem.likelihood.sums(problem.table.fitted, posterior.params)
    terms = {
        "prior": np.sum([of_variables[name] for name in scaled], axis=0),
        "likelihood": sums.log_likelihood,
    }
    index, values = report.quantities(problem, posterior.params, {})
    varying = np.ptp(values, axis=0) > 0
    table = pd.DataFrame(0.0, index, list(terms))
    for group, total in terms.items():
        if np.ptp(total) > 0:  # a flat prior is the same at any power
            groups = {"posterior": (("quantity",), values[:, varying]), f"log_{group}": ((), total)}
            tree = {name: dataset({"value": each}, {}, posterior.chains) for name, each in groups.items()}
            table.loc[varying, group] = arviz_stats.psense(xr.DataTree.from_dict(tree), group=group)[
                "value"
            ].data
    sensitive = table >= SENSITIVE
    table["diagnosis"] = np.where(
        sensitive["prior"], np.where(sensitive["likelihood"], CONFLICT, WEAK_DATA), ""
    )
    return table
