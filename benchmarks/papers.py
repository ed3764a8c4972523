"""Lee & McLachlan's (2013) Tables 2, 4, 5, 8 and 9 and MixTRV's Table 2, as Markdown, by default EM.

python papers.py FOLDER [TABLE ...]

FOLDER holds the data that do not ship: bankruptcy.csv (RE, EBIT, status), seeds.csv (perimeter, asymmetry,
variety), bsds_42049.jpg and its mask bsds_42049_foreground.png. A TABLE is 2, 4, 5, 8, 9 or mixtrv.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import bayesmix as bm
from bayesmix import metrics

TWO_LEVEL = "two-level t"


def fitted(family, components, X, labels=None, **settings):
    model = (
        bm.Mixture("t", components, n_subcomponents=2, **settings)
        if family == TWO_LEVEL
        else bm.Mixture(family, components, **settings)
    )
    return model.fit(X, labels=labels, method="em", seed=1)


def errors(truth, fit):
    return round(len(truth) * metrics.misclassification(truth, fit.labels))


def table_2(_):
    published = {
        "unrestricted_skew_t": "0.0034, 0.9781",
        "skew_t": "0.0042, 0.9782",
        "nig": "0.3204, 0.5469",
        "sal": "0.0052, 0.9751",
    }
    yield "family", "published error rate, adjusted Rand index", "subject 9", "subject 12"
    for family, theirs in published.items():
        ours = []
        for cells in (bm.datasets.load(f"hsct_subject{subject}") for subject in ("09", "12")):
            gate = cells.pop("label")
            pair = gate[gate > 0], fitted(family, 4, cells).labels[gate > 0]
            ours.append(f"{metrics.misclassification(*pair):.4f}, {metrics.adjusted_rand(*pair):.4f}")
        yield family, theirs, *ours


def table_4(_):
    published = {
        "normal": 8,
        "t": 9,
        "skew_normal": 9,
        "skew_t_normal": 7,
        "skew_t": 7,
        "unrestricted_skew_t": 4,
        "sal": 13,
        "nig": 4,
        "gh": 8,
    }
    athletes = bm.datasets.load("ais")
    yield "family", "published errors", "ours", "our log-likelihood"
    for family, theirs in published.items():
        fit = fitted(family, 2, athletes[["BMI", "LBM", "Bfat"]])
        yield family, theirs, errors(athletes["sex"], fit), f"{fit.log_likelihood:.1f}"


def table_5(folder):
    published = {
        "skew_normal": "16, 1340.5",
        "unrestricted_skew_normal": "13, 1352.5",
        "skew_t": "14, 1335.0",
        "unrestricted_skew_t": "2, 1336.1",
    }
    firms = pd.read_csv(folder / "bankruptcy.csv")
    yield "family", "published errors, BIC", "ours"
    for family, theirs in published.items():
        fit = fitted(family, 2, firms[["RE", "EBIT"]])
        yield family, theirs, f"{errors(firms['status'], fit)}, {fit.bic:.1f}"


def table_8(folder):
    published = {
        "normal": "0.190, 0.554",
        "skew_normal": "0.222, 0.510",
        "skew_t": "0.190, 0.549",
        "skew_t_normal": "0.175, 0.601",
        "unrestricted_skew_t": "0.159, 0.633",
        "nig": "0.190, 0.549",
        "sal": "0.238, 0.537",
        TWO_LEVEL: "0.270, 0.449",
        "gh": "0.190, 0.549",
    }
    seeds = pd.read_csv(folder / "seeds.csv")
    X, variety = seeds[["perimeter", "asymmetry"]], seeds["variety"]
    yield "family", "published error rate, adjusted Rand index", "our mean of 10 splits", "our error rates"
    for family, theirs in published.items():
        scores = []
        for order in (np.random.default_rng(seed).permutation(210) for seed in range(10)):
            train, test = order[:147], order[147:]
            truth, labels = (
                variety[test],
                fitted(family, 3, X.loc[train], variety[train]).predict(X.loc[test]),
            )
            scores.append(((labels != truth).mean(), metrics.adjusted_rand(truth, labels)))
        rates, indices = np.transpose(scores)
        yield (
            family,
            theirs,
            f"{rates.mean():.3f}, {indices.mean():.3f}",
            f"{rates.min():.2f} to {rates.max():.2f}",
        )


def table_9(folder):
    published = {
        "normal": "0.127, 0.779, 0.154, 0.825",
        "skew_normal": "0.075, 0.862, 0.109, 0.606",
        "skew_t": "0.012, 0.970, 0.030, 0.215",
        "nig": "0.218, 0.661, 0.204, 1.089",
        TWO_LEVEL: "0.062, 0.885, 0.093, 0.523",
        "gh": "0.015, 0.965, 0.034, 0.241",
    }
    pixels = np.asarray(Image.open(folder / "bsds_42049.jpg")).reshape(-1, 3)
    mask = np.asarray(Image.open(folder / "bsds_42049_foreground.png")).ravel() > 0
    scores = (
        metrics.misclassification,
        metrics.rand,
        metrics.global_consistency_error,
        metrics.variation_of_information,
    )
    yield "family", "published", "our error rate, Rand index, consistency error, variation of information"
    for family, theirs in published.items():
        labels = fitted(family, 2, pixels).labels
        yield family, theirs, ", ".join(f"{score(mask, labels):.3f}" for score in scores)


def table_mixtrv(_):
    published = {
        "FFHF": (2317.2, 4544.6, 825.6),
        "FFFF": (2322.2, 4549.5, 830.6),
        "FPHF": (2323.0, 4550.3, 831.4),
        "FHHF": (2325.2, 4552.5, 833.6),
        "DDD0": (2346.1, 4573.4, 854.5),
        "DED0": (2354.6, 4581.9, 856.3),
        "VEV": (2325.4, 4555.4, 828.6),
        "EEV": (2329.1, 4557.2, 833.5),
        "VVE": (2320.3, 4544.2, None),
        "EVE": (2324.3, 4549.7, None),
        "factor:CCUC:1": (2315.5, None, 828.3),
        "factor:CCUU:1": (2320.7, None, 831.0),
        "factor:CUCU:1": (2321.2, None, 829.2),
        "factor:UCUC:1": (2323.7, 4549.7, 830.7),
        "factor:UCCC:1": (None, 4544.1, None),
        "factor:UCCU:1": (None, 4550.7, None),
        "factor:CCCC:1": (None, 4552.9, None),
    }
    X = bm.datasets.load("faithful")
    yield "structure", "minutes", "seconds and minutes", "standardised"
    for name, theirs in published.items():
        ours = (fitted("normal", 2, each, covariance=name).bic for each in (X, X * [60, 1], X / X.std()))
        yield name, *(f"{bic:.1f}" + (f" ({other})" if other else "") for bic, other in zip(ours, theirs))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    for name in sys.argv[2:] or ["2", "4", "5", "8", "9", "mixtrv"]:
        print(f"\nTable {name}\n")
        for number, row in enumerate(globals()[f"table_{name}"](Path(sys.argv[1]))):
            print(
                "|", " | ".join(map(str, row)), "|" + f"\n{'| --- ' * len(row)}|" * (not number), flush=True
            )
