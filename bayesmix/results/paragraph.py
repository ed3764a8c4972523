"""A fit as the methods paragraph of a paper. Every sentence is read off the fit."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from bayesmix.data.kinds import CONTINUOUS, DISCRETE
from bayesmix.data.table import Table
from bayesmix.data.transforms import IDENTITY
from bayesmix.model.fixed import fixed_names, fixed_text
from bayesmix.model.priors import Priors, prior_name
from bayesmix.posterior.diagnostics import JumpDiagnostics, SamplerDiagnostics
from bayesmix.results.origin import Origin
from bayesmix.results.predictive import Predictive
from bayesmix.schema.laws import Law

MAX_NAMED = 12  # columns
MAX_NUMBERS = 3  # of a prior's parameter that has one for each column
IN_FULL = {
    "sal": "shifted asymmetric Laplace",
    "gh": "generalised hyperbolic",
    "nig": "normal inverse Gaussian",
}
OF_FLAGS = {
    "noise": "A uniform component took in background noise.",
    "equal_weights": "The weights were equal.",
    "tied_shape": "The components shared any shape parameters.",
    "tied_residual": "The components shared one residual matrix.",
    "tied_traits": "The components shared their slopes on the latent traits.",
    "sparse": "The differences between the centres were shrunk towards 0.",
}
METHODS = {
    "nuts": "The posterior was sampled by the No-U-Turn sampler, and relabelled by Stephens' method",
    "advi": "The posterior was approximated by a normal law, by variational inference",
    "map": "The estimates are the posterior's mode, and intervals are by Laplace's approximation",
    "em": "The likelihood was maximised by the EM algorithm; any intervals are by Laplace's approximation to "
    "the posterior",
}
BY_JUMPS = "The posterior was sampled by reversible-jump chains with Hamiltonian steps, and relabelled"


def _listed(names: Iterable[Any]) -> str:
    *others, last = map(str, names)
    if len(others) >= MAX_NAMED:
        return f"{', '.join(others[: MAX_NAMED - 1])} and {len(others) - MAX_NAMED + 2} more"
    return f"{', '.join(others)} and {last}" if others else last


def _counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def _of_model(fit: Predictive) -> Iterator[str]:
    model = fit.model
    table = fit.table
    count = fit.problem.n_components
    by_kind = {
        kind: [name for name, own in table.kinds.items() if own == kind] for kind in (CONTINUOUS, *DISCRETE)
    }
    columns = [
        _counted(len(own), f"{kind} variable") + (f" ({_listed(own)})" if table.named else "")
        for kind, own in by_kind.items()
        if own
    ]
    family = re.sub("[a-z]+", lambda word: IN_FULL.get(word[0], word[0]), model.family)
    family = family.replace("skew_", "skew-").replace("_", " ")
    what = (
        f"a mixture of {_counted(count, f'{family} component')}"
        if table.p
        else f"a {count}-class latent class model"
    )
    rows = table.distributed.n if table.distributed else len(table.index[table.scored])
    yield f"We fitted {what} to {_counted(rows, 'observation')} of {_listed(columns)}."
    if table.p and model.covariance != "VVV":
        yield f"The scale matrices had the structure {model.covariance}."
    elif table.p and "scale" not in fixed_names(model.fixed) and not model.tied_residual:
        yield "Each component had its own scale matrix."
    yield from (sentence for flag, sentence in OF_FLAGS.items() if getattr(model, flag))
    if model.n_subcomponents > 1:
        yield f"The components made up {_counted(fit.problem.n_clusters, 'cluster')}."
    if table.schema:
        given = (
            f"the component and {_counted(model.n_traits, 'latent trait')}"
            if model.n_traits
            else "the component"
        )
        yield f"The discrete variables were taken as independent given {given}."
    for target, formula in model.formulas.items():
        moved = "The components' log odds" if target == "weight" else "Each component's location"
        shifts = f", which has a random intercept for each {formula.sample}" if formula.sample else ""
        yield f"{moved} followed the regression ~ {formula.text}{shifts}."
    if model.responses:
        yield f"Each component regressed {_listed(model.responses)} on the other variables."
    if model.fixed:
        yield f"We held fixed: {fixed_text(model.fixed)}."


def _of_data(table: Table, origin: Origin) -> Iterator[str]:
    where = f" (in a sample of {table.n:,} observations)" if table.distributed else ""
    if logged := [
        name for name, each in zip(table.fitted_names, table.column_transforms) if each != IDENTITY
    ]:
        yield f"The model was fitted to {_listed(logged)}."
    rows = table.rows[table.scored]
    if missing := np.isnan(rows.cells).sum():
        yield f"We integrated out {_counted(missing, 'missing value')}{where}, as missing at random."
    if rows.limited:
        censored = int(np.count_nonzero(rows.side))
        columns = _listed(table.columns[np.isfinite(table.ends).any(axis=0)])
        yield f"We took {_counted(censored, 'value')}{where} at the limits of {columns} as censored."
    if table.point_masses:
        yield f"Each heap of identical observations ({len(table.point_masses)} in all) was a point mass."
    if origin.label_weight is not None:
        yield f"Supervision was fractional, with the weight {origin.label_weight:g} on labelled observations."
    if table.weight is not None:
        yield f"With their weights, the observations counted as {table.size:,.0f}."
    if table.label is not None:
        yield f"The class was known for {_counted(int(np.sum(table.label >= 0)), 'observation')}{where}."


def _law_text(given: Any) -> str:
    """Write a law, or one of its parameters, to four digits."""
    if isinstance(given, Law):
        parameters = (f"{name}={_law_text(value)}" for name, value in given.parameters.items())
        return f"{type(given).__name__}({', '.join(parameters)})"
    if not isinstance(given, tuple):
        return f"{float(f'{given:.4g}'):g}"
    return f"[{', '.join(map(_law_text, given)) if len(given) <= MAX_NUMBERS else 'by variable'}]"


def _of_priors(fit: Predictive, priors: Priors) -> Iterator[str]:
    space = fit.problem.space
    slots = space.prior_layout.slots.items()
    idle = {prior_name(each) for each, (_, shape) in slots if each.name in space.fixed.idle or 0 in shape}
    laws = {name: f"{name} ~ {_law_text(law)}" for name, law in priors.laws.items() if name not in idle}
    stated = [laws.pop(name) for name in fit.model.priors.laws if name in laws]
    if stated:
        yield f"We chose the priors {'; '.join(stated)}."
    if laws:
        others = "other " if stated else ""
        yield f"The {others}priors were the defaults, scaled to the data: {'; '.join(laws.values())}."


def _of_method(fit: Predictive) -> Iterator[str]:
    diagnostics = fit.diagnostics
    if fit.origin.start:
        yield f"The fit started from {fit.origin.start}."
    yield (BY_JUMPS if isinstance(diagnostics, JumpDiagnostics) else METHODS[fit.method]) + "."
    penalised = {
        "the centres, by the LASSO": fit.model.sparse,
        "the slopes on the traits": fit.model.n_traits,
        "the samples' intercepts": fit.table.coding and fit.table.coding.sample,
    }
    if fit.method == "em" and any(penalised.values()):
        yield f"The likelihood had a penalty on {_listed(filter(penalised.get, penalised))}."
    if fit.fallback:
        yield f"This was not the method that was asked for: {fit.fallback}"
    if fit.maximum.least_density > -np.inf:
        yield f"We trimmed the least likely {1 - fit.maximum.size / fit.table.size:.1%} of the observations."
    worst = "; worst values over all parameters" if isinstance(diagnostics, SamplerDiagnostics) else ""
    verdict = "passed its convergence checks" if diagnostics.ok else "DID NOT PASS its convergence checks"
    yield f"The fit {verdict} ({diagnostics.figures}{worst})."
    if len(fit.modes) > 1:
        yield (
            f"The posterior had {len(fit.modes)} modes. Memberships average over them, and the estimates are "
            f"those of the leading one, whose probability is {fit.modes[0].probability:.2f}."
        )
    elif fit.mode_note:
        yield f"{fit.mode_note}, is reported."
    if fit.rival:
        yield "The search also met another clustering that fits about as well."
    if fit.grouping:
        yield f"The components were then merged into {_counted(fit.n_clusters, 'cluster')}."


def _of_software(fit: Predictive) -> str:
    own, *others = (f"{name} {number}" for name, number in fit.origin.versions.items())
    beside = f", with {_listed(others)}" if others else ""
    seed = "" if fit.origin.seed is None else f" The random seed was {fit.origin.seed}."
    return f"We used {own}{beside}.{seed}"


def of(fit: Predictive, priors: Priors | None) -> str:
    of_priors = _of_priors(fit, priors) if priors else ()
    parts = (
        *_of_model(fit),
        *_of_data(fit.table, fit.origin),
        fit.origin.choice,
        *of_priors,
        *_of_method(fit),
        _of_software(fit),
    )
    return " ".join(filter(None, parts))
