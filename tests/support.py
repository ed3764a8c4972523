"""The table of families, and simulation from their definitions that shares no code with the package."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.optimize import linear_sum_assignment

from bayesmix.families import FAMILIES


def no_mixing(**_):
    return None


def inverse_gamma(df):
    return stats.invgamma(df / 2, scale=df / 2)


@dataclass(frozen=True)
class Row:
    name: str
    shift: str | None = None  # T is W ("mixing"), or sqrt(W) |U| for a "scalar", "vector" or "matrix" U
    mixing: Callable = no_mixing  # the law of W
    shapes: dict = field(default_factory=dict)  # values with a few moments

    def component(self, p, rng):
        root = rng.normal(size=(p, p)) / 2
        skew = {"skew": rng.choice([-1, 1], p) * rng.uniform(0.5, 2, p)} if self.shift else {}
        shapes = {name: value * rng.uniform(1, 1.2) for name, value in self.shapes.items()}
        return {"loc": rng.normal(size=p), "scale": root @ root.T + np.eye(p) / 2} | skew | shapes

    def mixture(self, components, p, rng):
        each = [self.component(p, rng) for _ in range(components)]
        params = {name: np.array([one[name] for one in each]) for name in each[0]}
        return {"weight": rng.dirichlet(np.full(components, 5))} | params

    def law(self, component):
        return self.mixing(**{name: component[name] for name in self.shapes})

    def simulate(self, component, n, rng):
        p, law = len(component["loc"]), self.law(component)
        w = law.rvs((n, 1), random_state=rng) if law else 1.0
        half_normal = np.abs(rng.normal(size=(n, p if self.shift == "vector" else 1)))
        shift = component.get("skew", 0) * (w if self.shift == "mixing" else np.sqrt(w) * half_normal)
        noise = rng.multivariate_normal(np.zeros(p), component["scale"], n)
        return component["loc"] + shift + np.sqrt(w) * noise

    def simulate_mixture(self, params, n, rng):
        labels = rng.choice(len(params["weight"]), n, p=params["weight"])
        rows = np.empty((n, params["loc"].shape[1]))
        for k in np.unique(labels):
            rows[labels == k] = self.simulate(component_of(params, k), (labels == k).sum(), rng)
        return rows, labels

    def moments(self, component):
        law, skew = self.law(component), component.get("skew", 0 * component["loc"])
        if self.shift == "mixing":
            return component["loc"] + law.mean() * skew, law.mean() * component[
                "scale"
            ] + law.var() * np.outer(skew, skew)
        root_w, w = (law.expect(np.sqrt), law.mean()) if law else (1, 1)
        mean_shift = np.sqrt(2 / np.pi) * root_w * skew
        squared_shift = w * np.outer(skew, skew)
        if self.shift == "vector":
            squared_shift *= 2 / np.pi + (1 - 2 / np.pi) * np.eye(len(skew))
        return component["loc"] + mean_shift, w * component["scale"] + squared_shift - np.outer(
            mean_shift, mean_shift
        )


class SkewTNormal(Row):
    def _gradient(self, component):
        """Of the normal distribution function's argument in the row; and the t law's matrix."""
        whole = component["scale"] + np.outer(component["skew"], component["skew"])
        pulled = np.linalg.solve(whole, component["skew"])
        return pulled / np.sqrt(1 - pulled @ component["skew"]), whole

    def simulate(self, component, n, rng):
        slope, whole = self._gradient(component)
        rows = (
            stats.multivariate_t(shape=whole, df=component["df"])
            .rvs(4 * n + 100, rng)
            .reshape(-1, len(whole))
        )
        return component["loc"] + rows[rng.normal(size=len(rows)) < rows @ slope][:n]

    def moments(self, component):
        (slope, whole), law = self._gradient(component), self.law(component)
        mean = (
            np.sqrt(2 / np.pi)
            * law.expect(lambda w: w / np.sqrt(1 + w * slope @ whole @ slope))
            * whole
            @ slope
        )
        return component["loc"] + mean, law.mean() * whole - np.outer(mean, mean)


class PowerExponential(Row):
    def simulate(self, component, n, rng):
        p, power = len(component["loc"]), component["power"]
        radius = stats.gengamma(p / (2 * power), 2 * power, scale=2 ** (0.5 / power)).rvs((n, 1), rng)
        direction = rng.normal(size=(n, p))
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        return component["loc"] + radius * direction @ np.linalg.cholesky(component["scale"]).T

    def moments(self, component):
        p, power = len(component["loc"]), component["power"]
        return component["loc"], 2 ** (1 / power) * special.poch(p / (2 * power), 1 / power) / p * component[
            "scale"
        ]


class Fundamental(Row):
    def component(self, p, rng):
        component = super().component(p, rng)
        others = rng.normal(size=(min(p, 2) - 1, p))
        return component | {"skew": np.column_stack([component["skew"], *others])}

    def simulate(self, component, n, rng):
        (p, q), law = component["skew"].shape, self.law(component)
        root_w = np.sqrt(law.rvs((n, 1), random_state=rng)) if law else 1.0
        noise = rng.multivariate_normal(np.zeros(p), component["scale"], n)
        return component["loc"] + root_w * (np.abs(rng.normal(size=(n, q))) @ component["skew"].T + noise)

    def moments(self, component):
        law, skew = self.law(component), component["skew"]
        root_w, w = (law.expect(np.sqrt), law.mean()) if law else (1, 1)
        mean = np.sqrt(2 / np.pi) * root_w * skew.sum(axis=1)
        squared = skew @ (2 / np.pi + (1 - 2 / np.pi) * np.eye(skew.shape[1])) @ skew.T
        return component["loc"] + mean, w * (component["scale"] + squared) - np.outer(mean, mean)


class Extended(Row):
    def law(self, component):
        return inverse_gamma(component["df"]) if "df" in self.shapes else None

    def latents(self, component, n, rng):
        """W and T, by rejection."""
        law = self.law(component)
        w = law.rvs(20 * n + 200, random_state=rng) if law else np.ones(20 * n + 200)
        shift = np.sqrt(w) * rng.normal(size=len(w))
        return (each[shift > -component["threshold"]][:n, None] for each in (w, shift))

    def simulate(self, component, n, rng):
        w, shift = self.latents(component, n, rng)
        noise = rng.multivariate_normal(np.zeros(len(component["loc"])), component["scale"], n)
        return component["loc"] + component["skew"] * shift + np.sqrt(w) * noise

    def moments(self, component):
        df, skew = component.get("df"), component["skew"]
        law = stats.t(df) if df else stats.norm()
        mean, square = (
            law.expect(lambda t, k=k: t**k, lb=-component["threshold"], conditional=True) for k in (1, 2)
        )
        w = (df + square) / (df - 1) if df else 1
        return component["loc"] + mean * skew, w * component["scale"] + (square - mean**2) * np.outer(
            skew, skew
        )


def two_points(contamination, inflation):
    return stats.rv_discrete(values=([1, 1 + inflation], [1 - contamination, contamination]))()


ROWS = [
    Row("normal"),
    Row("t", None, inverse_gamma, {"df": 7}),
    Row("skew_normal", "scalar"),
    Row("skew_t", "scalar", inverse_gamma, {"df": 7}),
    Row("unrestricted_skew_normal", "vector"),
    Row("unrestricted_skew_t", "vector", inverse_gamma, {"df": 7}),
    Fundamental("fundamental_skew_normal", "matrix"),
    Fundamental("fundamental_skew_t", "matrix", inverse_gamma, {"df": 7}),
    Extended("extended_skew_normal", "scalar", shapes={"threshold": 0.7}),
    Extended("extended_skew_t", "scalar", inverse_gamma, {"df": 7, "threshold": -0.6}),
    Row("sal", "mixing", stats.expon),
    Row(
        "gh",
        "mixing",
        lambda index, concentration: stats.geninvgauss(index, concentration),
        {"index": -0.8, "concentration": 1.5},
    ),
    Row(
        "nig",
        "mixing",
        lambda concentration: stats.invgauss(1 / concentration, scale=concentration),
        {"concentration": 1.5},
    ),
    Row(
        "variance_gamma",
        "mixing",
        lambda concentration: stats.gamma(concentration, scale=1 / concentration),
        {"concentration": 2.5},
    ),
    Row("gh_skew_t", "mixing", inverse_gamma, {"df": 11}),
    SkewTNormal("skew_t_normal", "scalar", inverse_gamma, {"df": 7}),
    PowerExponential("power_exponential", shapes={"power": 0.7}),
    Row("contaminated_normal", None, two_points, {"contamination": 0.15, "inflation": 4}),
]
BY_NAME = {row.name: row for row in ROWS}


def having(*features):
    return [row for row in ROWS if not set(features) & set(FAMILIES[row.name].lacks)]


def component_of(params, k):
    return {name: value[k] for name, value in params.items() if name != "weight"}


def errors(labels, truth):
    """Rows misclassified under the best matching of labels."""
    table = pd.crosstab(np.asarray(labels), np.asarray(truth)).to_numpy()
    return len(labels) - table[linear_sum_assignment(-table)].sum()


def slope(function, point, direction, step=1e-6):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)
