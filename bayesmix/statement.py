"""A model as the user states it: plain data, checked once."""

from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from bayesmix.data.checks import check_censoring, check_fittable
from bayesmix.data.settings import plain_limits, plain_resolution, with_settings
from bayesmix.data.table import Table
from bayesmix.errors import InputError
from bayesmix.families import find_family
from bayesmix.inference.options import check_flag, check_whole
from bayesmix.kernels.sweep import MOST_CENSORED
from bayesmix.priors.priors import Priors
from bayesmix.problem import Problem
from bayesmix.structures import find_structure

MOST_COMPONENTS = 1000
MOST_MATRIX_ENTRIES = 5_000_000  # K p^2


@dataclass(frozen=True, repr=False)
class Statement:
    family: str = "skew_t"
    n_components: int = 2
    _: KW_ONLY
    covariance: str = "VVV"
    priors: Priors = field(default_factory=Priors)
    limits: Any = field(default="auto", hash=False)
    resolution: Any = field(default="auto", hash=False)
    noise: bool = False

    def __post_init__(self) -> None:
        find_family(self.family)
        find_structure(self.covariance)
        check_whole("n_components", self.n_components, 1)
        if self.n_components > MOST_COMPONENTS:
            raise InputError(f"n_components must be at most {MOST_COMPONENTS}, not {self.n_components}.")
        check_flag("noise", self.noise)
        if not isinstance(self.priors, Priors):
            raise InputError(f"priors must be a bayesmix.Priors, not {self.priors!r}.")
        plain: dict[str, Any] = {
            "n_components": int,
            "noise": bool,
            "limits": plain_limits,
            "resolution": plain_resolution,
        }
        for name, convert in plain.items():
            object.__setattr__(self, name, convert(getattr(self, name)))

    def __repr__(self) -> str:
        stated = [
            each.name
            for each in fields(self)[3:]
            if getattr(self, each.name) != getattr(Statement(), each.name)
        ]
        settings = ", ".join(
            f"{name}={getattr(self, name)!r}" for name in ("n_components", "covariance", *stated)
        )
        return f"Mixture({self.family!r}, {settings})"

    def problem(self, table: Table) -> Problem:
        """For a table whose limits and resolution are settled."""
        family, structure = find_family(self.family), find_structure(self.covariance)
        return Problem(family, structure, self.n_components, table, self.priors, self.noise)

    def settled(self, table: Table) -> Table:
        check_fittable(table)
        return with_settings(table, self.limits, self.resolution).changed(framed=self.noise)

    def checked(self, table: Table) -> Problem:
        """The problem of fitting a settled table, if this model can be fitted to it."""
        problem, components = self.problem(table), self.n_components
        problem.family.check_features(table.p)
        if components > len(table.fitted):
            raise InputError(f"There are more components ({components}) than rows ({len(table.fitted)}).")
        if components < len(table.classes):
            raise InputError(
                f"The labels have {len(table.classes)} classes, so n_components must be at least that."
            )
        if components * table.p**2 > MOST_MATRIX_ENTRIES:
            raise InputError(f"Components times columns squared must be at most {MOST_MATRIX_ENTRIES:,}.")
        check_censoring(table, MOST_CENSORED - min(problem.family.most_shifts, table.p))
        problem.check_priors()
        return problem
