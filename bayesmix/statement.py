"""A model as the user states it: plain data, checked once."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from bayesmix.data.checks import check_fittable
from bayesmix.data.table import Table, as_table
from bayesmix.errors import InputError
from bayesmix.families import find_family
from bayesmix.inference.options import check_whole
from bayesmix.priors.priors import Priors
from bayesmix.problem import Problem
from bayesmix.structures import find_structure


@dataclass(frozen=True, repr=False)
class Statement:
    family: str = "skew_t"
    n_components: int = 2
    _: KW_ONLY
    covariance: str = "VVV"
    priors: Priors = field(default_factory=Priors)

    def __post_init__(self) -> None:
        find_family(self.family)
        find_structure(self.covariance)
        check_whole("n_components", self.n_components, 1)
        object.__setattr__(self, "n_components", int(self.n_components))
        if not isinstance(self.priors, Priors):
            raise InputError(f"priors must be a bayesmix.Priors, not {self.priors!r}.")

    def __repr__(self) -> str:
        priors = f", priors={self.priors}" if self.priors.laws else ""
        settings = f"n_components={self.n_components}, covariance={self.covariance!r}{priors}"
        return f"Mixture({self.family!r}, {settings})"

    def problem(self, table: Table) -> Problem:
        family, structure = find_family(self.family), find_structure(self.covariance)
        return Problem(family, structure, self.n_components, table, self.priors)

    def checked(self, data: Any) -> Problem:
        """The problem of fitting this table, if it can be fitted."""
        problem = self.problem(table := data if isinstance(data, Table) else as_table(data))
        problem.family.check_features(table.p)
        check_fittable(table, self.n_components)
        problem.check_priors()
        return problem
