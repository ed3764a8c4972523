"""What a fit or a selection says of itself is true, and says why."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayesmix as bm
from bayesmix.results.estimate import describe_mode

LABORATORY = ["bili", "chol", "albumin", "copper", "alk.phos", "ast", "protime"]


@pytest.fixture(scope="module")
def three_clumps():
    """Two components can join either pair of neighbours."""
    return np.concatenate([np.linspace(centre - 0.6, centre + 0.6, 20) for centre in (-5, 0, 5.05)])


@pytest.mark.parametrize("method", ["em", "map"])
def test_a_point_names_a_rival_that_is_as_good(method, three_clumps, faithful, tmp_path):
    fit = bm.Mixture("normal", 2).fit(three_clumps, method=method, seed=0)
    assert (fit.rival.moved, fit.rival.behind < 1) == (20, True)
    assert "moves 20 rows" in str(fit)
    assert "moves 20 rows" in fit.summary().attrs["notes"]
    fit.save(tmp_path / "fit.nc")
    assert bm.load(tmp_path / "fit.nc").rival == fit.rival
    assert bm.Mixture("normal", 2).fit(faithful, method=method, seed=0).rival is None


@pytest.mark.slow
def test_seeds_that_disagree_say_so(unshipped):
    X = np.log(unshipped("pbc")[LABORATORY])
    fits = [bm.Mixture("skew_t", 2).fit(X, method="em", seed=seed) for seed in range(1, 7)]
    agree = all(bm.metrics.adjusted_rand(fits[0].labels, fit.labels) > 0.9 for fit in fits)
    assert agree or all(fit.rival.moved > 20 for fit in fits)


@pytest.mark.slow
def test_tables_and_plots_of_one_mode_say_so(three_clumps):
    fit = bm.Mixture("normal", 2).fit(three_clumps, seed=0)
    assert len(fit.modes) == 2
    for shown, mode in (fit, fit.modes[0]), (fit.modes[1], fit.modes[1]):
        note = f"One mode of the posterior, with probability {mode.probability:.2g}"
        texts = shown, shown.summary(), shown.summary().loc[0], shown.moments(), shown.idata.attrs
        assert all(note in str(text) for text in texts)
        assert bm.plot_clusters(shown).get_title("left") == note
    assert [bool(bm.plot_density(each).get_title("left")) for each in (fit, fit.modes[1])] == [False, True]
    plt.close("all")


def test_a_rival_with_the_same_labels_says_how_it_differs():
    rng = np.random.default_rng(0)
    leading = {"loc": rng.normal(size=(100, 2, 1)), "skew": rng.normal(size=(100, 2, 1))}
    line = describe_mode(1, 0.2, 0, leading | {"skew": leading["skew"] + [[5], [0]]}, leading)
    assert line.endswith("gives the same labels with another skew.")


def test_a_small_cluster_is_not_called_nearly_empty():
    X = np.random.default_rng(0).normal(size=(312, 7))
    X[:37] += 5
    fit = bm.Mixture("skew_t", 2).fit(X, method="em", seed=0, n_starts=8)
    assert sorted(np.bincount(fit.labels)) == [37, 275]
    assert "Nearly empty" not in str(fit)


@pytest.mark.slow
def test_a_degenerate_model_does_not_make_the_choice_close():
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[:8] = 30
    found = bm.select(X, "normal", [1, 2], criterion="bic", method="em", seed=0, n_starts=4)
    assert list(found.table["status"]) == ["ranked", "degenerate"]
    assert found.verdict == "Best: normal K=1. normal K=2 scores better only because it is degenerate."
    assert np.isnan(found.n_components_posterior[2])


@pytest.mark.slow
def test_what_is_not_reliable_says_why(posterior, ais):
    with pytest.warns(bm.ConvergenceWarning):
        brief = bm.Mixture().fit(ais, seed=0, draws=80)
    assert "not reliable, because the chains did not converge" in str(brief.log_evidence())
    assert "for the first model, the chains did not converge" in str(bm.bayes_factor(brief, posterior))
    table = bm.compare({"brief": brief, "full": posterior})
    assert table["unreliable_because"].to_dict() == {"brief": "the chains did not converge", "full": ""}
