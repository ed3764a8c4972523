"""Caches of machine code, and what the compiled posterior assumes of PyMC."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import pytest
from numba import types
from numba.core.caching import CacheImpl
from support import BY_NAME, slope

import bayesmix as bm
from bayesmix._backend.lanes import after, get, put
from bayesmix._backend.numba import Routine
from bayesmix._utils.arrays import take
from bayesmix._utils.sources import PACKAGE, dependencies
from bayesmix.data.rows import Rows
from bayesmix.families import FAMILIES, t
from bayesmix.families.base import DF
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.inference.programs import SOURCES
from bayesmix.inference.tape import operations
from bayesmix.kernels import tape
from bayesmix.kernels.compiler import routine
from bayesmix.kernels.special.student import log_t_constant
from bayesmix.kernels.sweep.component import PREPARE, SCORE, TERMS, call_terms
from bayesmix.model.likelihood import Likelihood
from bayesmix.pymc.flatten import check_coordinates
from bayesmix.pymc.model import build_model

KEYS = """
from bayesmix.families import gh_skew_t
from bayesmix.inference.programs import SOURCE
print(gh_skew_t.prepare._stamp, SOURCE)
"""


def python(program, **environment):
    run = subprocess.run(
        [sys.executable, "-P", "-c", program], env=os.environ | environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return run.stdout.split()


@pytest.mark.parametrize(
    ("edited", "changed"),
    [
        ("families/mixing.py", [True, True]),
        ("structures/factor.py", [False, True]),
        ("_utils/arrays.py", [True, True]),
        ("results/report.py", [False, False]),
    ],
)
@pytest.mark.slow_but("mixing")
def test_an_edit_outdates_the_code_that_it_reaches(edited, changed, tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "bayesmix", ignore=shutil.ignore_patterns("__pycache__", "*.csv"))
    before = python(KEYS, PYTHONPATH=str(tmp_path))
    with (tmp_path / "bayesmix" / edited).open("a") as source:
        source.write("EDITED = True\n")
    assert [old != new for old, new in zip(before, python(KEYS, PYTHONPATH=str(tmp_path)))] == changed


def test_the_keys_cover_every_module_that_is_imported():
    program = "import sys, bayesmix.pymc.flatten\n"
    program += "print(*(module.__file__ for name, module in sys.modules.items() if 'bayesmix.' in name))"
    loaded = {path for path in python(program) if not path.endswith("__init__.py")}
    assert len(loaded) > 50
    assert loaded <= set(map(str, dependencies(*SOURCES)))


def doubled():
    return Routine("tests.doubled", types.float64(types.float64), lambda: lambda x: 2 * x, "stamp")


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_made_again(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert doubled()(1.0) == 2
    (damaged,) = tmp_path.rglob(f"*.{suffix}")
    damaged.write_bytes(b"")
    assert doubled()(2.0) == 4
    assert damaged.stat().st_size


def test_no_cache_is_needed(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert doubled()(1.0) == 2


def test_pymc_needs_no_home_folder():
    program = "import bayesmix as bm; print(*bm.Mixture('t').to_pymc(bm.datasets.load('faithful')).free_RVs)"
    assert "df" in python(program, HOME=f"{os.devnull}/home", PYTENSOR_FLAGS="")


def test_single_precision_in_pytensor_changes_nothing(faithful):
    with pytensor.config.change_flags(floatX="float32"):
        model = bm.Mixture(
            "normal", 2, priors=bm.Priors(centre=bm.Normal(0, 100), variance=bm.Gamma(1, 0.01))
        )
        fit = model.fit(faithful, seed=0)
        assert {value.dtype for value in model.to_pymc(faithful).value_vars} == {"float64"}
    assert fit.method == "nuts"
    np.testing.assert_allclose(fit.params["weight"], [0.356, 0.644], atol=0.01)


def test_another_transform_in_pymc_is_noticed(faithful, monkeypatch):
    problem = bm.Mixture("t", 3).problem(bm.Mixture().table(faithful))
    check_coordinates(build_model(problem), problem)
    backward = type(pm.distributions.transforms.simplex).backward
    monkeypatch.setattr(
        type(pm.distributions.transforms.simplex), "backward", lambda self, x, *_: backward(self, -x)
    )
    with pytest.raises(RuntimeError, match="transforms weight"):
        check_coordinates(build_model(problem), problem)


@pytest.mark.slow
def test_a_graph_that_no_tape_can_play_is_compiled(faithful, monkeypatch):
    model = bm.Mixture("normal", 2)
    problem = model.problem(model.table(faithful))
    played = MixtureDensity(problem)
    monkeypatch.delitem(operations.PRIMITIVES, "GammaLn")
    compiled = MixtureDensity(problem)
    assert played.address == tape.play.address != compiled.address
    positions = np.random.default_rng(0).normal(size=(20, played.size))
    for ours, theirs in zip(played(positions), compiled(positions)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


t_terms = t.terms.by_name


@routine(PREPARE)
def prepare_three(constants, p, q, shape, squared_skew):
    """A t law whose df is the product of three shapes."""
    a, b, tau = get(shape, 3)
    constant, constant_slope = log_t_constant(a * b * tau, float(p))
    put(constants, (b * tau, a * tau, a * b, p, a * b * tau, constant, constant_slope))


@routine(TERMS)
def terms_three(row, constants):
    call_terms(t_terms(), (row, after(constants, 3)))
    score = row[SCORE]
    for j in range(3):
        row[SCORE - j] = score * constants[j]


def test_a_family_with_three_shapes_of_new_names(faithful, monkeypatch):
    shapes = tuple(replace(DF, name=name, prior=bm.LogNormal(1, 0.5)) for name in ("a", "b", "tau"))
    family = replace(
        t.T,
        name="three",
        plain=(prepare_three, terms_three),
        shapes=shapes,
        mixing=lambda a, b, tau: t.T.mixing(a * b * tau),
    )
    rng = np.random.default_rng(0)
    params = take(
        BY_NAME["normal"].mixture(2, 2, rng) | {shape.name: rng.uniform(1, 2, 2) for shape in shapes}, None
    )
    rows = Rows(rng.normal(size=(50, 2)))
    sums = Likelihood(family).sums(rows, params)
    plain = Likelihood(t.T).sums(rows, params | {"df": params["a"] * params["b"] * params["tau"]})
    np.testing.assert_allclose(sums.log_likelihood, plain.log_likelihood)
    np.testing.assert_allclose(sums.counts, plain.counts)
    for slot, name in enumerate(["a", "b", "tau"]):
        expected = slope(
            lambda value, name=name: Likelihood(family).sums(rows, params | {name: value}).log_likelihood,
            params[name],
            1,
        )
        np.testing.assert_allclose(sums.grad_shape[..., slot].sum(), expected, rtol=1e-6)

    monkeypatch.setitem(FAMILIES, "three", family)
    model = bm.Mixture("three", 2, priors=bm.Priors(tau=bm.Gamma(4, 1)))
    assert model.problem(model.table(faithful)).prior.priors.tau == bm.Gamma(4, 1)
    assert model.fit(faithful, method="em", seed=0).log_likelihood > -1130.3
