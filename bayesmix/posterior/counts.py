"""The posterior of a number of components, from the chains that sampled it."""

import numpy as np
import pandas as pd

from bayesmix._backend import arviz
from bayesmix._utils.arrays import Array

MAX_BLOCKS = 1000  # a chain's means over this many blocks tell as much about its mean as all its draws
FEW_ROWS = 10  # a component with fewer, and with under half of an equal share, is nearly empty


def in_use(rows: Array) -> Array:
    """Tell which components are not nearly empty, from their numbers of rows."""
    return rows >= min(FEW_ROWS, rows.mean() / 2)


def _block_means(values: Array) -> Array:
    """Shorten chains (chains, draws, ...). A lone chain is split in two, so that it can be compared."""
    if len(values) == 1:
        values = np.stack(np.split(values[0, : values.shape[1] // 2 * 2], 2))
    span = -(-values.shape[1] // MAX_BLOCKS)
    whole = values[:, : values.shape[1] // span * span]
    return whole.reshape(len(values), -1, span, *values.shape[2:]).mean(axis=2)


def frequencies(counts: Array) -> pd.DataFrame:
    """Tabulate each number's `probability` and its Monte Carlo `error`, from draws (chains, draws)."""
    numbers = np.arange(min(counts.min(), 1), counts.max() + 1)
    indicators = counts[..., None] == numbers
    means = _block_means(indicators)
    spread = means.std(axis=(0, 1))
    error = np.zeros(len(numbers))
    if (varying := spread > 0).any():
        with np.errstate(all="ignore"):  # chains that never move have no variance of their own
            size = np.nan_to_num(arviz.effective_size(means[..., varying], "mean"), nan=len(means))
        error[varying] = spread[varying] / np.sqrt(size)
    return pd.DataFrame({"probability": indicators.mean(axis=(0, 1)), "error": error}, numbers)


def r_hat(counts: Array) -> float:
    """Return Gelman and Rubin's R-hat of the halves of chains (chains, draws), which is 1 if none varies.

    ArviZ's goes by ranks, and would blow up one short visit to a rare number.
    """
    halves = np.concatenate(np.split(counts[:, : counts.shape[1] // 2 * 2], 2, axis=1))
    within = halves.var(axis=1).mean()
    between = halves.mean(axis=1).var(ddof=1)
    return float(np.sqrt(1 + between / within)) if within else np.inf if between else 1.0
