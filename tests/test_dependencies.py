"""All that the package imports is declared, and each range works at both ends."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = "dask", "xlsx"
MAIN_JOB = """
import warnings
import arviz as az, dask.dataframe as dd, matplotlib, pymc as pm
import bayesmix as bm
from bayesmix.cli import main
from bayesmix.sklearn import MixtureClusterer

warnings.simplefilter("error", bm.ConvergenceWarning)
matplotlib.use("agg")
X = bm.datasets.load("faithful")
X.to_csv("in.csv", index=False)
X.to_excel("in.xlsx", index=False)
assert bm.read_table("in.xlsx").to_numpy().tolist() == X.to_numpy().tolist()
assert main("fit in.csv --save fit.nc --labels out.csv --plot out.png".split()) == 0
fit = bm.load("fit.nc")
assert fit.method == "nuts" and fit.labels.sum() == 175
assert fit.log_evidence().reliable and abs(fit.waic().elpd - fit.loo().elpd) < 3
assert az.summary(fit.idata, var_names="weight").shape[0] == 2
pm.sample_posterior_predictive(fit.idata.isel(draw=slice(2)), fit.model.to_pymc(X), progressbar=False)
assert MixtureClusterer(random_state=0).fit_predict(X).sum() == 175
moved = dd.from_pandas(X.assign(w=1), npartitions=2).sort_values("waiting")
spread = fit.model.fit(moved[list(X)], weights=moved["w"], method="em", seed=0)
assert abs(spread.bic - fit.bic) < 1
"""


def normalised(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_import_is_declared():
    extras = (
        each for name, group in PROJECT["optional-dependencies"].items() if name in EXTRAS for each in group
    )
    declared = set(map(normalised, [*PROJECT["dependencies"], *extras]))
    imported = set()
    for path in ROOT.glob("bayesmix/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                imported |= {name.partition(".")[0] for name in names}
    owners = packages_distributions()
    outside = imported - sys.stdlib_module_names - {"bayesmix"}
    assert len(outside) > 10
    assert not [name for name in outside if not declared & set(map(normalised, owners[name]))]


@pytest.mark.slow
@pytest.mark.parametrize("resolution", ["lowest-direct", "highest"])
def test_both_ends_of_the_ranges(resolution, tmp_path):
    def run(*command):
        return subprocess.run(list(map(str, command)), cwd=tmp_path, check=True, env=environment)

    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}/pytensor", "PYTHONPATH": ""}
    uv, python = (
        (sys.executable, "-m", "uv"),
        tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin") / "python",
    )
    extras = [
        argument
        for name in PROJECT["optional-dependencies"]
        if name in EXTRAS
        for argument in ("--extra", name)
    ]
    run(*uv, "venv", "--python", sys.executable, "env")
    install = *uv, "pip", "install", "--python", python, "--compile-bytecode", "--resolution", resolution
    run(*install, "--requirements", ROOT / "pyproject.toml", *extras)
    run(*uv, "pip", "install", "--python", python, "--no-deps", ROOT)
    run(python, "-c", MAIN_JOB)
