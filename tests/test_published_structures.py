"""The structures against mclust's results and the MixTRV paper."""

import itertools

import numpy as np
import pytest
from structure_table import judged
from support import errors

import bayesmix as bm
from bayesmix.structures import members

# BIC on Old Faithful and on AIS, from mclust 6.0.0.
MCLUST = {
    "EII": (3453.00, 4064.25),
    "VII": (3458.30, 4069.44),
    "EEI": (2354.60, 3863.13),
    "VEI": (2350.61, 3858.14),
    "EVI": (2352.62, 3843.69),
    "VVI": (2346.06, 3848.92),
    "EEE": (2325.22, 3635.98),
    "VEE": (2322.97, 3635.80),
    "EVE": (2324.27, 3607.39),
    "VVE": (2320.43, 3595.32),
    "EEV": (2329.12, 3613.29),
    "VEV": (2325.42, 3612.88),
    "EVV": (2327.60, 3605.96),
    "VVV": (2322.19, 3595.09),
}
# Table 2 of the MixTRV paper: minutes by minutes, seconds by minutes, and standardised.
MIXTRV = {
    "FFHF": (2317.2, 4544.6, 825.6),
    "FFFF": (2322.2, 4549.5, 830.6),
    "FPHF": (2323.0, 4550.3, 831.4),
    "FHHF": (2325.2, 4552.5, 833.6),
}
OTHERS = [
    {
        "DDDD": 2322.2,
        "DEDD": 2325.2,
        "DDD0": 2346.1,
        "DED0": 2354.6,
        "CCUC": 2315.5,
        "CCUU": 2320.7,
        "CUCU": 2321.2,
        "UCUC": 2323.7,
    },
    {
        "DDDD": 4549.5,
        "DEDD": 4552.5,
        "DDD0": 4573.4,
        "DED0": 4581.9,
        "UCCC": 4544.1,
        "UCUC": 4549.7,
        "UCCU": 4550.7,
        "CCCC": 4552.9,
    },
    {"DDDD": 830.6, "DEDD": 833.6, "DDD0": 854.5, "CCUC": 828.3, "CUCU": 829.2, "UCUC": 830.7, "CCUU": 831.0},
]


def in_units(faithful, system):
    return [faithful, faithful * [60, 1], faithful / faithful.std()][system]


def fitted(X, covariance, seed=0):
    return bm.Mixture("normal", 2, covariance=covariance).fit(X, method="em", seed=seed)


@pytest.mark.parametrize("covariance", MCLUST)
def test_reaches_mclust(covariance, faithful, ais):
    for X, bic in zip((faithful, ais), MCLUST[covariance]):
        assert fitted(X, covariance).bic <= bic + 0.005


@pytest.mark.parametrize("system", range(3))
@pytest.mark.slow_but("0")
def test_table_2(system, faithful):
    X = in_units(faithful, system)
    table = bm.select(X, "normal", 2, covariances="mixtrv", method="em", criterion="bic", seed=0).table
    assert list(table["covariance"][:4]) == list(MIXTRV)
    np.testing.assert_allclose(table["bic"][:4], [row[system] for row in MIXTRV.values()], atol=0.051)
    for name, bic in OTHERS[system].items():
        assert fitted(X, name if name[0] == "D" else bm.Factor(name)).bic <= bic + 0.051, name


@pytest.fixture(scope="module")
def mixtrv_fits(ais):
    return [{name: fitted(X, name) for name in members("mixtrv")} for X in (ais, ais * [1e-2, 60, 7])]


def test_property_1_a_rescaled_fit_obeys_the_same_constraint(mixtrv_fits):
    unit = np.array([1e-2, 60, 7])
    for name, fit in mixtrv_fits[0].items():
        rescaled = fit.params | {
            "loc": fit.params["loc"] * unit,
            "scale": fit.params["scale"] * np.outer(unit, unit),
        }
        assert judged(name, rescaled)[0]
        assert errors(fit.labels, mixtrv_fits[1][name].labels) == 0


@pytest.mark.parametrize("criterion", ["aic", "bic", "icl"])
def test_property_2_ranks_do_not_depend_on_the_units(criterion, mixtrv_fits):
    assert list(bm.compare(mixtrv_fits[0], criterion).index) == list(
        bm.compare(mixtrv_fits[1], criterion).index
    )


def test_properties_3_and_4_a_constraint_holds_exactly_if_it_holds_in_every_plane(mixtrv_fits):
    for name, fit in itertools.product(mixtrv_fits[0], mixtrv_fits[0].values()):
        loc, scale = fit.params["loc"], fit.params["scale"]
        margins = [
            fit.params | {"loc": loc[:, pair], "scale": scale[:, pair][..., pair]}
            for pair in ([0, 1], [0, 2], [1, 2])
        ]
        assert judged(name, fit.params)[0] == all(judged(name, margin)[0] for margin in margins)


def test_property_5_likelihood_ratios_do_not_depend_on_the_units(mixtrv_fits):
    for name in members("mixtrv")[1:]:
        one, other = (bm.likelihood_ratio_test(fits[name], fits["FFFF"]) for fits in mixtrv_fits)
        assert (one.statistic, one.df, one.method) == (
            pytest.approx(other.statistic, abs=1e-3),
            other.df,
            "chi-squared",
        )


@pytest.mark.parametrize(
    ("covariance", "change"), [("VEV", lambda X: X * [60, 1]), ("FFHH", lambda X: X - 3)]
)
def test_some_models_do_depend_on_the_units_or_the_origin(covariance, change, faithful):
    gaps = [fitted(X, covariance).bic - fitted(X, "VVV").bic for X in (faithful, change(faithful))]
    assert abs(gaps[0] - gaps[1]) > 1
