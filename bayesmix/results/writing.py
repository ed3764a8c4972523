"""A fit as one netCDF tree, in the present format. `bayesmix.io.load` reads it."""

import hashlib
import io
import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmix import __version__
from bayesmix._utils.arrays import Params
from bayesmix._utils.files import replacing
from bayesmix.errors import InputError
from bayesmix.model.priors import Priors
from bayesmix.results.estimate import Estimate
from bayesmix.results.posterior import MixturePosterior
from bayesmix.results.predictive import Predictive
from bayesmix.schema.laws import Law
from bayesmix.structures.settings import Stated

FORMAT = 3
GROUP = "bayesmix"
TABLE_ARRAYS = "values", "weight", "label", "limits", "resolution"


def digest(arrays: Params) -> str:
    found = hashlib.sha256()
    for name in sorted(arrays):
        found.update(
            name.encode() + np.ascontiguousarray(arrays[name], arrays[name].dtype.newbyteorder("<")).tobytes()
        )
    return found.hexdigest()


def _plain(value: Any) -> Any:
    """A name that JSON has no type for, such as a period, is saved as its text."""
    return value.item() if isinstance(value, np.number | np.bool_) else str(value)


def _law(law: Law) -> list[Any]:
    """Write a law as its name and its parameters. A hyperprior is a dict, which no list of numbers is."""
    parameters = {
        name: {"law": _law(given)} if isinstance(given, Law) else given
        for name, given in law.parameters.items()
    }
    return [type(law).__name__, parameters]


def _priors(priors: Priors) -> dict[str, Any]:
    return {name: _law(law) for name, law in priors.laws.items()}


def _index(index: pd.Index) -> dict[str, Any]:
    if isinstance(index, pd.RangeIndex):
        return {"range": [index.start, index.stop, index.step], "names": [index.name]}
    levels = []
    for level in map(index.get_level_values, range(index.nlevels)):
        labels = [
            label if isinstance(label, str | int | float | None) else str(label) for label in level.tolist()
        ]
        levels.append([str(level.dtype), labels])
    return {"levels": levels, "names": list(index.names)}


def _setting(value: Any) -> Any:
    """JSON would turn a column's number into text if it were a key."""
    if isinstance(value, Stated):
        return str(value)
    return {"by_column": list(value.items())} if isinstance(value, dict) else value


def _describe(mode: Estimate, arrays: Params, prefix: str) -> dict[str, Any]:
    """Describe what differs between a fit's modes, and add the mode's arrays to `arrays`."""
    groups = {"params": mode.params}
    if mode.posterior:
        groups |= {"values": mode.posterior.values, "statistics": mode.posterior.statistics}
    if mode.laplace:
        groups["laplace"] = mode.laplace.values
    arrays |= {
        f"{prefix}.{group}.{name}": value for group, named in groups.items() for name, value in named.items()
    }
    source = mode.posterior or mode.laplace
    return {
        "groups": {group: list(named) for group, named in groups.items()},
        "mass": source.mass if source else None,
        "probability": mode.probability,
        "diagnostics": [type(mode.diagnostics).__name__, asdict(mode.diagnostics)],
    }


def _covariates(frame: pd.DataFrame, arrays: Params) -> list[Any]:
    """List each covariate's name and any levels, and add its numbers or its codes to `arrays`."""
    described = []
    for number, (name, column) in enumerate(frame.items()):
        is_factor = column.dtype == "category"
        arrays[f"covariate.{number}"] = (column.cat.codes if is_factor else column).to_numpy()
        described.append([name, column.cat.categories.tolist() if is_factor else None])
    return described


def write(fit: Predictive, idata: xr.DataTree | None, further: Params, path: Path) -> None:
    table = fit.problem.table
    arrays = {f"table.{name}": value for name in TABLE_ARRAYS if (value := getattr(table, name)) is not None}
    arrays |= further | ({"table.items": table.items} if table.schema else {})
    if table.transforms:
        arrays |= {"table.untransformed": table.given_values, "table.given_limits": table.transforms.limits}
    model = {each.name: _setting(getattr(fit.model, each.name)) for each in fields(fit.model)}
    description = {
        "model": model | {"priors": _priors(fit.model.priors)},
        "priors": _priors(fit.problem.prior.priors),
        "table": {
            "columns": _index(table.columns),
            "index": _index(table.index),
            "form": table.form,
            "classes": table.classes,
            "heaps": table.heaps,
            "schema": table.schema and {"columns": _index(table.schema.columns), "items": table.schema.items},
            "covariates": _covariates(table.coding.frame, arrays) if table.coding else [],
            "whole": table.distributed
            and {
                "n": table.distributed.n,
                "size": table.size,
                "log_jacobian": table.total_log_jacobian,
                "box": table.box.tolist(),
            },
        },
        "guard": fit.problem.family.guard,
        "rival": fit.rival,
        "method": fit.method,
        "latent": isinstance(fit.posterior, MixturePosterior) and fit.posterior.problem.latent,
        "fallback": fit.fallback,
        "maximum": fit.maximum._asdict(),
        "holds_log_likelihood": fit.holds_log_likelihood,
        "names": fit.names,
        "grouping": fit.grouping,
        "origin": fit.origin,
        "replicates": fit.replicates,
        "modes": [_describe(mode, arrays, f"mode_{number}") for number, mode in enumerate(fit.estimates)],
    }
    if not all(isinstance(name, str | int | float) for name in table.classes):
        raise InputError("Only classes that are text or numbers can be saved.")
    text = json.dumps(description, default=_plain)
    arrays["description"] = np.frombuffer(text.encode(), np.uint8)
    variables = {
        name: ([f"{name}.{axis}" for axis in range(value.ndim)], value) for name, value in arrays.items()
    }
    tree = xr.DataTree() if idata is None else idata.copy()
    tree[GROUP] = xr.Dataset(variables, attrs={"sha256": digest(arrays)})
    tree.attrs = tree.attrs | {"bayesmix_format": FORMAT, "bayesmix_version": __version__}
    contents = io.BytesIO()  # HDF5 crashes if a write fails, so it writes to memory
    tree.to_netcdf(contents, engine="h5netcdf")
    with replacing(path) as draft:
        draft.write_bytes(contents.getvalue())
