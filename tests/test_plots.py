"""Plots and the notebook's display."""

from html.parser import HTMLParser

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.contour import ContourSet
from scipy import stats
from support import BY_NAME, ROWS, component_of

import bayesmix as bm
from bayesmix._utils.arrays import take
from bayesmix.cli import main
from bayesmix.data.transforms import find_transform
from bayesmix.families import FAMILIES
from bayesmix.plots import ticks
from bayesmix.results.margins import marginal_densities
from bayesmix.results.palette import colour

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("error")
PLOTS = bm.plot_clusters, bm.plot_density, bm.plot_predictive, bm.plot_membership, bm.plot_coclustering
ODD = ["$x^$", "<b>_a&</b>"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(axes):
    figure = np.ravel(axes)[0].figure
    figure.canvas.draw()
    return figure


@pytest.fixture(scope="module")
def odd(faithful):
    X = faithful.set_axis(ODD, axis=1).mask(np.eye(272, 2, dtype=bool))
    labels = ["$a^$", "_<i>"] + [None] * 270
    return bm.Mixture("t", 2, noise=True).fit(
        X, labels=labels, weights=np.arange(272) % 3 + 1, method="em", seed=0
    )


@pytest.mark.parametrize("row", ROWS, ids=BY_NAME)
def test_a_margin_is_that_of_simulated_rows(row):
    rng, family = np.random.default_rng(0), FAMILIES[row.name]
    params, x = row.mixture(1, 3, rng), 2 * np.sinh(np.linspace(-4.5, 4.5, 600))
    density = marginal_densities(family, take(params, None), [2], x[:, None])[0, 0]
    below = np.append(0, np.cumsum(np.diff(x) * (density[1:] + density[:-1]) / 2))
    rows = row.simulate(component_of(params, 0), 20_000, rng)
    assert stats.kstest(rows[:, 2], lambda value: np.interp(value, x, below)).statistic < 0.015


def test_the_contours_hold_their_mass(ais):
    fit = bm.Mixture("skew_t", 1).fit(ais, method="em", seed=0, n_starts=4)
    ax, rows = bm.plot_clusters(fit, ["Bfat", "BMI"]), fit.sample(20_000, seed=0)[["Bfat", "BMI"]]
    (contours,) = (each for each in ax.collections if isinstance(each, ContourSet))
    assert [path.contains_points(rows).mean() for path in contours.get_paths()] == pytest.approx(
        [0.9, 0.5], abs=0.015
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Bfat", "BMI")


def test_points_have_their_clusters_colours_and_doubtful_ones_a_ring(posterior):
    points, rings = bm.plot_clusters(posterior, ["LBM", "Bfat"]).collections[:2]
    assert [to_hex(each).upper() for each in points.get_facecolors()] == list(map(colour, posterior.labels))
    assert len(rings.get_offsets()) == (posterior.membership.max(axis=1) < 0.9).sum()


def test_the_band_holds_the_median_density(posterior):
    ax = bm.plot_density(posterior, "LBM")
    (x, density), (band,) = ax.lines[0].get_data(), ax.collections
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.02)
    assert band.get_paths()[0].contains_points(np.column_stack([x, density])[1:-1]).all()


@pytest.mark.parametrize("plot", PLOTS)
def test_every_plot_draws(plot, posterior, odd):
    single = bm.Mixture("normal", 1).fit(np.random.default_rng(0).normal(size=50), method="em", seed=0)
    for fit in posterior, single:
        drawn(plot(fit))
    drawn(plot(odd))
    ax = plt.subplots()[1]
    assert plot(single, ax=ax) is ax
    with pytest.raises(bm.InputError, match="takes a fit"):
        plot(single.model)


@pytest.mark.parametrize(
    "plot", [bm.plot_clusters, bm.plot_density, bm.plot_membership, bm.plot_coclustering]
)
def test_the_classes_names_stay_text(plot, odd):
    assert {"$a^$", "_<i>"} <= {text.get_text() for text in drawn(plot(odd)).legends[0].get_texts()}


def test_panels_suit_the_columns(posterior):
    assert bm.plot_clusters(posterior).shape == (3, 3)
    with pytest.raises(bm.InputError, match="one panel"):
        bm.plot_clusters(posterior, ax=plt.subplots()[1])
    with pytest.raises(bm.InputError, match="no column 'Wt'"):
        bm.plot_density(posterior, "Wt")


def test_a_large_table_draws_only_some_rows():
    fit = bm.Mixture("normal", 1).fit(np.random.default_rng(0).normal(size=(300_000, 2)), method="em", seed=0)
    assert sum(len(each.get_offsets()) for each in bm.plot_clusters(fit).collections[:2]) == 10_000


def test_a_selection(faithful):
    found = bm.select(faithful, ["normal", "t"], [1, 2, 3], method="em", criterion="bic", seed=0)
    ax = bm.plot_selection(found)
    assert sorted(np.concatenate([line.get_ydata() for line in ax.lines[:2]])) == list(found.table["bic"])
    assert (ax.lines[2].get_xdata(), ax.lines[2].get_ydata()) == (2, found.best.bic)
    assert found.verdict in text_of(found)


def text_of(shown):
    """Only the package's own tags may occur."""
    parser, pieces, tags = HTMLParser(), [], set()
    parser.handle_data, parser.handle_starttag = pieces.append, lambda tag, _: tags.add(tag)
    parser.feed(shown._repr_html_())
    assert tags <= {"div", "table", "thead", "tbody", "tr", "th", "td", "span", "b"}
    return " ".join(pieces)


def test_the_display(posterior, odd, ais):
    assert all(
        word in text_of(posterior)
        for word in ("centre LBM", "width Bfat", "90% intervals", "The chains agree")
    )
    assert all(name in text_of(odd) for name in (*ODD, "_<i>"))
    assert "prior of df" in text_of(bm.Mixture(priors=bm.Priors(df=bm.Gamma(3, 0.2))))
    with pytest.warns(bm.ConvergenceWarning):
        assert "Do not rely" in text_of(bm.Mixture().fit(ais, method="em", seed=0, max_iter=2))


def test_the_command_line(tmp_path, capsys):
    assert main(["fit", "--method", "em", "--plot", str(tmp_path / "clusters.png")]) == 0
    assert plt.imread(tmp_path / "clusters.png").std() > 0.05
    assert main(["fit", "--plot", str(tmp_path / "clusters.doc")]) == 2
    assert "must end in .png" in capsys.readouterr().err


def test_a_small_far_cluster_is_in_the_picture():
    X = np.random.default_rng(0).normal(size=(1000, 2)) + 40 * (np.arange(1000) < 30)[:, None]
    assert (
        bm.plot_clusters(bm.Mixture("normal", 2).fit(X, method="em", seed=0)).get_xlim()[1] > X.max(axis=0)[0]
    )


@pytest.fixture(scope="module")
def lines():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({ODD[0]: rng.uniform(0, 10, 300), "z": rng.normal(size=300), "site": ODD * 150})
    label = rng.random(300) < table[ODD[0]] / 10
    y = (
        np.where(label, 30 + table[ODD[0]], -table[ODD[0]]) + 3 * table["z"] + 0.3 * rng.normal(size=300)
    ).rename("y")
    formula = f"`{ODD[0]}` + z + (1|site)"
    model = bm.Mixture("normal", 2, weight_formula=formula, loc_formula=formula)
    return model.fit(y, covariates=table, method="em", seed=0), table.assign(y=y)


def test_regression_lines_pass_through_their_rows(lines):
    fit, table = lines
    joint = bm.Mixture("normal", 2, responses="y").fit(table.drop(columns="site"), method="em", seed=0)
    for each in fit, joint:
        ax = bm.plot_regression(each)
        x, y = ax.collections[0].get_offsets().T
        for k, line in enumerate(ax.lines):
            assert np.abs(np.interp(x, *line.get_data()) - y)[each.labels == k].max() < 1.2
        ax.figure.canvas.draw()


def test_shares_by_covariate_and_by_sample(lines):
    fit, _ = lines
    ax = bm.plot_weights(fit)
    first, second = (line.get_ydata() for line in ax.lines)
    np.testing.assert_allclose(first + second, 1)
    assert second[0] < 0.2 < 0.8 < second[-1]
    ax = bm.plot_weights(fit, "site")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == sorted(ODD)
    ax.figure.canvas.draw()
    with pytest.raises(bm.InputError, match="not among"):
        bm.plot_weights(fit, "y")


@pytest.mark.parametrize("plot", PLOTS)
def test_every_plot_takes_a_fit_with_covariates(lines, plot):
    ax = plot(lines[0])
    assert ("adjusted" in ax.get_xlabel()) == (plot in (bm.plot_clusters, bm.plot_density))


def assert_no_labels_touch(figure):
    figure.canvas.draw()
    boxes = []
    for ax in filter(matplotlib.axes.Axes.get_visible, figure.axes):
        for axis in ax.xaxis, ax.yaxis:
            low, high = sorted(axis.get_view_interval())
            shown = [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
            boxes += [
                label.get_window_extent() for label in shown if label.get_visible() and label.get_text()
            ]
    assert len(boxes) > 3
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize("transform", [None, "log", "logit", bm.Arcsinh(150)], ids=str)
@given(st.floats(-6, 6), st.floats(0.01, 3), st.floats(1.5, 6))
@settings(max_examples=8)
def test_tick_labels_never_touch_and_tell_the_truth(transform, middle, spread, inches):
    each = find_transform(transform)
    figure, ax = plt.subplots(figsize=(inches, inches), layout="constrained")
    ends = np.array([middle - spread, middle + spread]) * (1 if transform else 12_345)
    ax.set(xlim=ends, ylim=ends)
    for axis in ax.xaxis, ax.yaxis:
        ticks.space(axis, each)
    figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert boxes
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    if transform:
        values = np.array(
            [float(label.get_text().replace("\N{MINUS SIGN}", "-")) for label in ax.get_yticklabels()]
        )
        np.testing.assert_allclose(each.forward(values), ax.get_yticks(), atol=1e-6)
    plt.close(figure)


@pytest.fixture(scope="module")
def twelve():
    rng = np.random.default_rng(0)
    label = np.arange(2400) % 12
    X = pd.DataFrame(
        150 * np.sinh(rng.normal(rng.uniform(-1, 7, (12, 3))[label], 0.2)), columns=["a", "b", "c"]
    )
    return bm.Mixture("normal", 12, transform=bm.Arcsinh(150)).fit(X, method="em", init=label, seed=0)


def test_twelve_clusters_have_tags_that_stand_apart(twelve):
    axes = bm.plot_clusters(twelve.rename([f"population {k}" for k in "abcdefghijkl"]))
    assert_no_labels_touch(figure := drawn(axes))
    assert figure.legends[0].get_texts()[1].get_text() == "B: population b"
    for ax in axes[np.tril_indices(3, -1)]:
        assert [tag.get_text() for tag in ax.texts] == list("ABCDEFGHIJKL")
        boxes = [tag.get_bbox_patch().get_window_extent() for tag in ax.texts]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_histogram_and_its_curve_have_one_area(ais):
    fit = bm.Mixture("normal", 3).fit(ais, method="em", seed=0).merge(2)
    ax = bm.plot_clusters(fit, "BMI")
    for k, (bars, curve) in enumerate(zip(ax.patches, ax.lines)):
        heights, edges, baseline = bars.get_data()
        share = fit.membership[:, k].mean()
        assert baseline == 0
        assert heights @ np.diff(edges) == pytest.approx(share)
        assert np.trapezoid(np.nan_to_num(curve.get_ydata()), curve.get_xdata()) == pytest.approx(
            share, abs=0.01
        )


def test_profiles_are_the_tables(posterior, twelve, odd):
    ax = bm.plot_profiles(posterior, standardise=False)
    table = posterior.profile()[1:]
    for k in range(2):
        np.testing.assert_allclose(ax.lines[k].get_ydata(), table[k].astype(float))
        ends = [[cell.lower, cell.upper] for cell in table[k]]
        np.testing.assert_allclose(np.array(ax.collections[k].get_segments())[..., 1], ends)
    ax = bm.plot_profiles(twelve)
    assert_no_labels_touch(ax.figure)
    medians = twelve.params["loc"]
    np.testing.assert_allclose(
        ax.images[0].get_array(), (medians - twelve.table.origin) / twelve.table.unit, atol=1e-3
    )
    np.testing.assert_allclose(
        [float(text.get_text()) for text in ax.texts], 150 * np.sinh(medians.T.ravel()), atol=1
    )
    for kind in "lines", "heatmap":
        ax = bm.plot_profiles(odd, kind=kind)
        drawn(ax)
        assert [label.get_text() for label in ax.get_xticklabels()] == ODD
    with pytest.raises(bm.InputError, match="kind must be"):
        bm.plot_profiles(odd, kind="bars")
