"""The table of families, and simulation from their definitions that shares no code with the package."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import linear_sum_assignment


def no_mixing(**_):
    return None


def inverse_gamma(df):
    return stats.invgamma(df / 2, scale=df / 2)


@dataclass(frozen=True)
class Row:
    name: str
    shift: str | None = None  # T is W ("mixing"), or sqrt(W) |U| for a "scalar" or a "vector" U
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


ROWS = [
    Row("normal"),
    Row("t", None, inverse_gamma, {"df": 7}),
    Row("skew_normal", "scalar"),
    Row("skew_t", "scalar", inverse_gamma, {"df": 7}),
    Row("unrestricted_skew_normal", "vector"),
    Row("unrestricted_skew_t", "vector", inverse_gamma, {"df": 7}),
    Row("sal", "mixing", stats.expon),
    Row(
        "gh",
        "mixing",
        lambda index, concentration: stats.geninvgauss(index, concentration),
        {"index": -0.8, "concentration": 1.5},
    ),
]
BY_NAME = {row.name: row for row in ROWS}


def component_of(params, k):
    return {name: value[k] for name, value in params.items() if name != "weight"}


def errors(labels, truth):
    """Rows misclassified under the best matching of labels."""
    table = pd.crosstab(np.asarray(labels), np.asarray(truth)).to_numpy()
    return len(labels) - table[linear_sum_assignment(-table)].sum()


def slope(function, point, direction, step=1e-6):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)
