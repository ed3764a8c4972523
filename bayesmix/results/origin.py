"""What a methods section needs to know of a fit, beside its model and its results."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from bayesmix import __version__
from bayesmix.results.modal import Modal


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("PyMC", "nutpie", "ArviZ", "NumPy", "Numba")}
    return {"bayesmix": __version__, "Python": platform.python_version()} | libraries


class Origin(NamedTuple):
    versions: dict[str, str]  # of the software that made the fit, which a saved fit keeps
    seed: int | None = None
    start: str | None = None  # what took the place of the search
    choice: str = ""  # sentences on how the model was chosen, if it was
    label_weight: float | None = None

    @classmethod
    def here(cls) -> Origin:
        return cls(_versions())

    def of_call(self, seed: Any, init: Any = None, label_weight: float | None = None) -> Origin:
        """Add the arguments of the call that made the fit."""
        start = "an earlier fit" if isinstance(init, Modal) else "a given partition of the rows"
        number = int(seed) if isinstance(seed, int | np.integer) else None
        return self._replace(seed=number, start=None if init is None else start, label_weight=label_weight)
