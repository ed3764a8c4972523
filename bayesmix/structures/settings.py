"""The structures that take a setting, as users state them: also as text, such as ``factor:UUU:2``."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesmix._utils.arguments import check_integer
from bayesmix.errors import InputError
from bayesmix.structures.autoregressive import Autoregressive
from bayesmix.structures.base import Structure
from bayesmix.structures.diagonal import Diagonal
from bayesmix.structures.factor import CommonFactors, Factors
from bayesmix.structures.subspace import Spiked


class Stated(ABC):
    prefix: ClassVar[str]
    names: ClassVar[tuple[str, ...]] = ()

    @property
    @abstractmethod
    def structure(self) -> Structure: ...

    def _check_name(self, name: Any) -> None:
        if name not in self.names:
            raise InputError(
                f"There is no {self.prefix} model {name!r}. Choose from {', '.join(self.names)}."
            )

    def _set_integer(self, name: str) -> None:
        check_integer(name, getattr(self, name), 1)
        object.__setattr__(self, name, int(getattr(self, name)))

    def __str__(self) -> str:
        texts = (str(setting).strip("()").replace(" ", "") for setting in vars(self).values() if setting)
        return ":".join([self.prefix, *texts])


@dataclass(frozen=True)
class Factor(Stated):
    """A mixture of factor analysers: ``scale = loadings loadings' + diag(uniqueness)``.

    The letters say, by C for constrained or U, whether the loadings are shared, whether the uniquenesses
    are, and whether those are isotropic. A name of four letters has two for the second: their shape, then
    their volume.

    Examples
    --------
    >>> Factor("CUU", n_factors=2)
    Factor(name='CUU', n_factors=2)
    """

    name: str = "UUU"
    n_factors: int = 1
    prefix = "factor"
    names = tuple(first + rest for first in "CU" for rest in ("CC", "CU", "UC", "UU", "CUU", "UCU"))

    def __post_init__(self) -> None:
        shorter = {"CCC": "CC", "CCU": "CU", "CUC": "UC", "UUU": "UU"}
        if isinstance(self.name, str) and self.name[1:] in shorter:
            object.__setattr__(self, "name", self.name[0] + shorter[self.name[1:]])
        self._check_name(self.name)
        self._set_integer("n_factors")

    @property
    def structure(self) -> Structure:
        shape, volume = ("E" if letter == "C" else "V" for letter in (self.name[1], self.name[-2]))
        return Factors(
            Diagonal(volume, "I" if self.name[-1] == "C" else shape), self.name[0] == "C", self.n_factors
        )


@dataclass(frozen=True)
class CommonFactor(Stated):
    """A mixture of common factor analysers (Baek, McLachlan and Flack, 2010)."""

    n_factors: int = 1
    prefix = "common_factor"

    def __post_init__(self) -> None:
        self._set_integer("n_factors")

    @property
    def structure(self) -> Structure:
        return CommonFactors(Diagonal("E", "E"), self.n_factors)


@dataclass(frozen=True)
class Subspace(Stated):
    """A high-dimensional model (Bouveyron, Girard and Schmid, 2007), by its name in HDclassif.

    Where the name ends in ``Dk``, `n_dimensions` is one number for each component, or else the most that a
    component may choose.
    """

    name: str = "AkjBkQkD"
    n_dimensions: int | tuple[int, ...] = 1
    prefix = "subspace"
    names = (
        *(f"A{a}B{b}QkDk" for a in ("kj", "k", "") for b in ("k", "")),
        *(f"A{a}B{b}QkD" for a in ("kj", "j", "k", "") for b in ("k", "")),
        *("AjBQD", "ABQD"),
    )

    def __post_init__(self) -> None:
        self._check_name(self.name)
        if self.name.endswith("Dk") and np.ndim(self.n_dimensions) == 1 and np.size(self.n_dimensions):
            given: Any = self.n_dimensions
            for rank in given:
                check_integer("Each of n_dimensions", rank, 1)
            object.__setattr__(self, "n_dimensions", tuple(map(int, given)))
        else:
            self._set_integer("n_dimensions")

    @property
    def undecided(self) -> bool:
        return self.name.endswith("Dk") and isinstance(self.n_dimensions, int)

    @property
    def structure(self) -> Structure:
        a = self.name.partition("B")[0]
        diagonal = Diagonal("V" if "Bk" in self.name else "E", "I")
        return Spiked(diagonal, "k" not in a, "j" not in a, "Qk" not in self.name, self.n_dimensions)


@dataclass(frozen=True)
class Cholesky(Stated):
    """A modified-Cholesky model for columns in time order (McNicholas and Murphy, 2010).

    The letters say whether the autoregressions and the innovations' variances are equal or variable across
    components, and whether those variances are anisotropic or isotropic. `band` is the longest lag.
    """

    name: str = "VVA"
    band: int | None = None
    prefix = "cholesky"
    names = "EEA", "VVA", "VEA", "EVA", "VVI", "VEI", "EVI", "EEI"

    def __post_init__(self) -> None:
        self._check_name(self.name)
        if self.band is not None:
            self._set_integer("band")

    @property
    def structure(self) -> Structure:
        lags, volume, shape = tuple(self.name)
        return Autoregressive(Diagonal(volume, "I" if shape == "I" else volume), lags == "E", self.band)
