"""Opening a saved fit."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from bayesmix._utils.arrays import Params
from bayesmix.data.covariates import coded
from bayesmix.data.dask_rows import DaskRows
from bayesmix.data.kinds import Item, Schema
from bayesmix.data.table import Heap, Table
from bayesmix.data.transforms import Transforms
from bayesmix.errors import InputError
from bayesmix.fitting.auto_fit import AutoFit
from bayesmix.inference.em.rivals import Rival
from bayesmix.mixture import Mixture
from bayesmix.model.priors import Priors
from bayesmix.posterior.diagnostics import Diagnostics
from bayesmix.posterior.evidence import LogIntegral
from bayesmix.results.estimate import Estimate
from bayesmix.results.fit import Fit
from bayesmix.results.laplace import Laplace
from bayesmix.results.maximum import MaximumLikelihood
from bayesmix.results.origin import Origin
from bayesmix.results.posterior import MixturePosterior
from bayesmix.results.replicates import Replicates
from bayesmix.results.writing import FORMAT, GROUP, TABLE_ARRAYS, digest
from bayesmix.schema.laws import Law


def _kinds(base: Any) -> dict[str, Any]:
    """List all that descend from a class, by name."""
    found = {kind.__name__: kind for kind in base.__subclasses__()}
    return found | {name: each for kind in found.values() for name, each in _kinds(kind).items()}


def _law(kind: str, saved: dict[str, Any]) -> Law:
    given = {name: _law(*value["law"]) if isinstance(value, dict) else value for name, value in saved.items()}
    return cast(Law, _kinds(Law)[kind](**given))


def _priors(saved: dict[str, Any]) -> Priors:
    return Priors(**{name: _law(*law) for name, law in saved.items()})


def _level(dtype: str, labels: list[Any]) -> pd.Index:
    try:
        return pd.Index(labels, dtype=dtype)
    except (
        TypeError,
        ValueError,
    ):  # a kind of label that pandas cannot parse, such as an interval, stays text
        return pd.Index(labels)


def _index(saved: dict[str, Any]) -> pd.Index:
    if "range" in saved:
        return pd.RangeIndex(*saved["range"], name=saved["names"][0])
    levels = [_level(*level) for level in saved["levels"]]
    return (levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)).set_names(saved["names"])


def _setting(saved: Any) -> Any:
    return dict(saved["by_column"]) if isinstance(saved, dict) else saved


def _covariates(saved: list[Any], arrays: Params, index: pd.Index) -> pd.DataFrame:
    columns = {}
    for number, (name, levels) in enumerate(saved):
        values = arrays[f"covariate.{number}"]
        columns[name] = values if levels is None else pd.Categorical.from_codes(values, levels)
    return pd.DataFrame(columns, index)


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Its guard was fixed. Its heaps were no point masses, and the saved weights allow for them already."""
    heaps = [(row, copies, 0.0) for row, copies, _ in saved["table"]["heaps"]]
    return saved | {"guard": 0.05, "rival": None, "table": saved["table"] | {"heaps": heaps}}


def _from_format_2(saved: dict[str, Any]) -> dict[str, Any]:
    """Its clusters had no names and were not merged. Of the software, it kept only the package's version.

    A table had no entry for the parts that it lacked.
    """
    origin = Origin({"bayesmix": saved["written_by"]})
    table = {"schema": None, "covariates": [], "whole": None} | saved["table"]
    if table["whole"]:
        table["whole"] = {"log_jacobian": 0.0} | table["whole"]
    return saved | {"table": table, "names": (), "grouping": (), "origin": origin, "replicates": None}


MIGRATIONS = [_from_format_1, _from_format_2]  # each takes the description of one format to that of the next


def _restored(arrays: Params, version: int, written_by: str) -> Fit:
    saved = json.loads(arrays["description"].tobytes()) | {"written_by": written_by}
    for migrate in MIGRATIONS[version - 1 :]:
        saved = migrate(saved)
    stated: dict[str, Any] = {
        name: _priors(value) if name == "priors" else _setting(value)
        for name, value in saved["model"].items()
    }
    model = Mixture(**stated)
    names = saved["table"]
    given: dict[str, Any] = {name: arrays.get(f"table.{name}") for name in TABLE_ARRAYS}
    given |= {
        "columns": _index(names["columns"]),
        "index": _index(names["index"]),
        "classes": tuple(names["classes"]),
    }
    given["heaps"] = tuple(Heap(tuple(row), *counts) for row, *counts in names["heaps"])
    if whole := names["whole"]:
        given["distributed"] = DaskRows(
            whole["n"], whole["size"], np.array(whole["box"]), whole["log_jacobian"]
        )
    if schema := names["schema"]:
        columns = _index(schema["columns"])
        by_text = {str(name): name for name in columns}
        items = (
            Item(by_text[str(name)], kind, tuple(levels), *rest)
            for name, kind, levels, *rest in schema["items"]
        )
        given |= {"schema": Schema(columns, tuple(items)), "items": arrays["table.items"]}
    if model.transform:
        given["transforms"] = Transforms.of(model.transform, given["columns"], arrays["table.given_limits"])
        given["untransformed"] = arrays["table.untransformed"]
    given["covariates"] = _covariates(names["covariates"], arrays, given["index"])
    problem = model.problem(coded(Table(**given, form=names["form"]), model.formulas))
    # The priors and the guard that were used, and not today's defaults.
    problem = replace(
        problem,
        family=problem.family.with_guard(saved["guard"]),
        n_components=len(arrays["mode_0.params.weight"]),
        given_priors=_priors(saved["priors"]),
    )

    def mode(number: int, own: dict[str, Any]) -> Estimate:
        groups = {
            group: {name: arrays[f"mode_{number}.{group}.{name}"] for name in named}
            for group, named in own["groups"].items()
        }
        kind, figures = own["diagnostics"]
        mass = LogIntegral(*own["mass"]) if own["mass"] else None
        sampled = replace(problem, latent=saved["latent"])
        posterior = laplace = None
        if "values" in groups:
            posterior = MixturePosterior(groups["values"], groups["statistics"], mass, problem=sampled)
        if "laplace" in groups and mass:
            laplace = Laplace(groups["laplace"], mass)
        diagnostics = _kinds(Diagnostics)[kind](**figures | {"elsewhere": ()})
        return Estimate(groups["params"], diagnostics, posterior, laplace, own["probability"])

    fit = Fit(
        estimates=tuple(mode(number, own) for number, own in enumerate(saved["modes"])),
        method=saved["method"],
        fallback=saved["fallback"],
        holds_log_likelihood=saved["holds_log_likelihood"],
        model=model,
        problem=problem,
        maximum=MaximumLikelihood(**saved["maximum"]),
        rival=Rival(*saved["rival"]) if saved["rival"] else None,
        names=tuple(saved["names"]),
        grouping=tuple(saved["grouping"]),
        origin=Origin(*saved["origin"]),
        replicates=Replicates(*saved["replicates"]) if saved["replicates"] else None,
    )
    return AutoFit.restored(fit, arrays) if model.is_auto else fit


def load(path: str | os.PathLike[str]) -> Fit:
    """Open the fit that `Fit.save` wrote. No code in the file is run."""
    path = Path(path)
    with path.open("rb") as source:
        try:
            with xr.open_dataset(source, engine="h5netcdf") as root:
                version = root.attrs.get("bayesmix_format")
                written_by = str(root.attrs.get("bayesmix_version"))
            if version is None:
                raise InputError(f"{path} is a netCDF file, but not a fit that bayesmix saved.")
            if version > FORMAT:
                raise InputError(
                    f"{path} has format {version}, and this bayesmix reads up to {FORMAT}. Upgrade bayesmix."
                )
            source.seek(0)
            with xr.open_dataset(source, engine="h5netcdf", group=GROUP, phony_dims="sort") as group:
                arrays = {str(name): value.to_numpy() for name, value in group.items()}
                stated = group.attrs["sha256"]
        except InputError:
            raise
        except Exception as error:  # HDF5 has many ways to fail
            raise InputError(f"{path} is damaged, or is not a saved fit.") from error
    if digest(arrays) != stated:
        raise InputError(f"{path} is damaged: its contents do not match their checksum.")
    return _restored(arrays, int(version), written_by)
