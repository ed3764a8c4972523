"""A model as the user states it: plain data, checked once."""

from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from bayesmix._utils import display
from bayesmix._utils.arguments import MAX_COMPONENTS, check_flag, check_integer, one_or_several
from bayesmix._utils.display import quote
from bayesmix.data.checks import check_censoring, check_fittable, check_more_rows_than
from bayesmix.data.coding import used_columns
from bayesmix.data.columns import schema_of, split, transformed
from bayesmix.data.convert import as_given, is_dask
from bayesmix.data.covariates import check_given, coded, matched
from bayesmix.data.design import Target
from bayesmix.data.formulas import Formula, parsed
from bayesmix.data.kinds import CONTINUOUS, COUNTS, ORDERED, Schema, plain_kinds
from bayesmix.data.settings import plain_limits, plain_resolution, with_settings
from bayesmix.data.supervision import UNSUPERVISED, Supervision
from bayesmix.data.table import Table, no_such_column
from bayesmix.data.transforms import plain_transform
from bayesmix.errors import InputError
from bayesmix.families import find_family
from bayesmix.families.base import Family
from bayesmix.families.shifts import MAX_SHIFTS, USUAL_SKEWS
from bayesmix.kernels.sweep.mixture import MAX_CENSORED
from bayesmix.model.fixed import fixed_names, least_count, plain_fixed
from bayesmix.model.gate import Gate, GateWithNoise
from bayesmix.model.items import MAX_TRAITS, Items
from bayesmix.model.priors import Priors
from bayesmix.model.problem import Problem
from bayesmix.structures import Covariance, find_structure, plain_covariance
from bayesmix.structures.base import Structure
from bayesmix.structures.conditional import Conditional
from bayesmix.structures.named import WITH_EQUAL_WEIGHTS
from bayesmix.structures.settings import Subspace

MAX_MATRIX_ENTRIES = 5_000_000  # K p^2
# It stands for an unknown K in the checks and in the guard, which must be the same for every K.
TYPICAL_COUNT = 2
FLAGS = "noise", "equal_weights", "tied_shape", "tied_residual", "tied_traits", "sparse"
REGRESSIONS = "weight_formula", "loc_formula", "responses"


def _plain_names(given: Any) -> tuple[Any, ...]:
    names = list(one_or_several(given))
    names = [name.item() if isinstance(name, np.generic) else name for name in names if name is not None]
    if not all(isinstance(name, str | int) for name in names):
        raise InputError(f"responses must be the name of a column, or a list of them; not {given!r}.")
    return tuple(dict.fromkeys(names))


@dataclass(frozen=True, repr=False)
class Statement:
    family: str = "skew_t"
    n_components: int | Literal["auto"] = 2
    _: KW_ONLY
    covariance: Covariance = "VVV"
    equal_weights: bool = False
    tied_shape: bool = False
    n_subcomponents: int = 1
    priors: Priors = field(default_factory=Priors)
    limits: Any = field(default="auto", hash=False)
    resolution: Any = field(default="auto", hash=False)
    noise: bool = False
    weight_formula: str | None = None
    loc_formula: str | None = None
    responses: Any = ()
    tied_residual: bool = False
    columns: Any = field(default="auto", hash=False)
    transform: Any = field(default=None, hash=False)
    n_traits: int = 0
    tied_traits: bool = False
    n_skews: int | None = None
    sparse: bool = False
    fixed: Any = field(default=None, hash=False)

    def __post_init__(self) -> None:
        find_family(self.family)
        if isinstance(self.n_components, str) and self.n_components != "auto":
            raise InputError(f"n_components must be a whole number or 'auto', not {self.n_components!r}.")
        if not self.is_auto:
            check_integer("n_components", self.n_components, 1)
        check_integer("n_subcomponents", self.n_subcomponents, 1)
        check_integer("n_traits", self.n_traits, 0, MAX_TRAITS)
        if self.n_skews is not None:
            check_integer("n_skews", self.n_skews, 1, MAX_SHIFTS)
            object.__setattr__(self, "n_skews", int(self.n_skews))
            if not find_family(self.family).has_skew_matrix:
                raise InputError(f"n_skews is for the fundamental families, and not for {self.family}.")
        if self._count > MAX_COMPONENTS:
            raise InputError(f"n_components must be at most {MAX_COMPONENTS} in all, not {self._count}.")
        for name in FLAGS:
            check_flag(name, getattr(self, name))
        if not isinstance(self.priors, Priors):
            raise InputError(f"priors must be a bayesmix.Priors, not {self.priors!r}.")
        plain: dict[str, Any] = {
            "n_components": str if self.is_auto else int,
            "n_subcomponents": int,
            "covariance": plain_covariance,
            **dict.fromkeys(FLAGS, bool),
            "limits": plain_limits,
            "resolution": plain_resolution,
            "responses": _plain_names,
            "columns": plain_kinds,
            "transform": plain_transform,
            "n_traits": int,
            "fixed": plain_fixed,
        }
        for name, convert in plain.items():
            object.__setattr__(self, name, convert(getattr(self, name)))
        self._check_covariates()
        self._check_fixed()
        if self.tied_traits and not self.n_traits:
            raise InputError("tied_traits needs n_traits.")
        if self.is_auto and not self.is_unconstrained:
            raise InputError(
                "n_components='auto' needs covariance='VVV', without equal_weights, tied_shape, "
                "tied_residual "
                "or n_subcomponents. Its priors tie the components as far as the data allow; to compare "
                "constraints, use select."
            )

    def _check_covariates(self) -> None:
        formulas = self.formulas
        if len({formula.sample for formula in formulas.values()} - {None}) > 1:
            raise InputError("The two formulas must name the same column in (1|COLUMN).")
        if "weight" in formulas and self._has_equal_weights:
            raise InputError("Equal weights cannot depend on a weight_formula.")
        if self.tied_residual and not self.responses:
            raise InputError("tied_residual needs responses.")
        if self.responses and "loc" in formulas:
            raise InputError(
                "Give responses or a loc_formula, and not both. Each is a way to state a regression."
            )
        if self.responses and isinstance(self.covariance, Subspace):
            raise InputError("With responses, the covariance cannot be a Subspace. Use a Factor.")

    def _check_fixed(self) -> None:
        names = fixed_names(self.fixed)
        if not names:
            return
        structure = find_structure(self.covariance)
        of_single = fixed_names({key: own for key, own in self.fixed.items() if isinstance(key, int)})
        conflicts: dict[str, dict[str, Any]] = {
            "weight": {
                "n_components='auto'": self.is_auto,
                "equal weights": self._has_equal_weights,
                "a weight_formula": self.weight_formula,
            },
            "loc": {
                "a loc_formula": self.loc_formula,
                "sparse=True": self.sparse,
                f"covariance={self.covariance!r}": structure.ties_loc,
            },
            "scale": {
                f"covariance={self.covariance!r}": not structure.free,
                "tied_residual": self.tied_residual,
            },
        }
        for shape in find_family(self.family).shapes:
            conflicts[shape.name] = {"tied_shape": self.tied_shape and shape.name in of_single}
        for name in sorted(names & conflicts.keys()):
            for setting, is_set in conflicts[name].items():
                if is_set:
                    raise InputError(
                        f"This {name} cannot be held fixed with {setting}. Leave one of them out."
                    )

    @property
    def formulas(self) -> dict[Target, Formula]:
        """The formulas that have a term, by what they move."""
        stated: dict[Target, Any] = {"weight": self.weight_formula, "loc": self.loc_formula}
        found = {
            target: parsed(f"{target}_formula", text) for target, text in stated.items() if text is not None
        }
        return {target: formula for target, formula in found.items() if formula.columns or formula.sample}

    @property
    def _has_equal_weights(self) -> bool:
        return self.equal_weights or self.covariance in WITH_EQUAL_WEIGHTS

    @property
    def is_auto(self) -> bool:
        """Whether the number of components is unknown."""
        return isinstance(self.n_components, str)

    @property
    def is_unconstrained(self) -> bool:
        """Whether a component can come or go with no change to the others."""
        tied = self._has_equal_weights or self.tied_shape or self.n_subcomponents > 1 or self.tied_residual
        return find_structure(self.covariance) == find_structure("VVV") and not tied

    def can_jump(self, table: Table) -> bool:
        """Tell whether reversible jumps can sample this model of a table."""
        lacking = "jumps" in find_family(self.family).lacks
        return self.is_unconstrained and not (
            lacking or self.sparse or self.fixed or table.coding or table.schema
        )

    @property
    def _count(self) -> int:
        """The number of components in all."""
        if self.is_auto:
            return max(TYPICAL_COUNT, least_count(plain_fixed(self.fixed)))
        return int(self.n_components) * self.n_subcomponents

    def given(self, n_components: int) -> Self:
        """Return the same model with a known number of components."""
        return replace(self, n_components=n_components, priors=self.priors.without("n_components"))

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

    def _repr_html_(self) -> str:
        parameters = ", ".join(["weight", *find_family(self.family).parameter_names])
        settings = {"parameters": parameters} | {
            name: getattr(self, name) for name in ("limits", "resolution", "noise")
        }
        settings |= {
            name: getattr(self, name)
            for name in (*REGRESSIONS, "transform", "n_traits", "n_skews", "fixed")
            if getattr(self, name)
        }
        priors = {f"prior of {name}": law for name, law in self.priors.laws.items()}
        count = "an unknown number of" if self.is_auto else self._count
        title = f"Mixture of {count} {self.family} ({self.constraints}), not fitted"
        note = f"The {'other ' * bool(priors)}priors are the defaults, which are scaled to the data."
        return display.card(title, pd.DataFrame({"": settings | priors}), [note])

    @property
    def constraints(self) -> str:
        """The model's constraints, in a few words."""
        flags = [name.replace("_", " ") for name in FLAGS[1:] if getattr(self, name)]
        return ", ".join(
            [str(self.covariance), *flags, *[f"in {self.n_components} clusters"] * (self.n_subcomponents > 1)]
        )

    def columns_by_role(self, table: Table) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the places of the responses among a table's columns, and those of the other columns."""
        if unknown := [name for name in self.responses if name not in table.columns]:
            raise no_such_column(unknown, table.columns)
        is_response = table.columns.isin(self.responses)
        if is_response.all():
            raise InputError("Every column is a response. The data must hold their covariates too.")
        return tuple(np.flatnonzero(is_response).tolist()), tuple(np.flatnonzero(~is_response).tolist())

    def _family(self, table: Table) -> Family:
        if not table.p:
            return find_family("normal")
        if (n_skews := self.n_skews or min(USUAL_SKEWS, table.p)) > table.p:
            raise InputError(f"n_skews is {n_skews}, and can be at most the {table.p} continuous columns.")
        return find_family(self.family).for_rows(table.size / self._count, table.p).with_skews(n_skews)

    def _structure(self, table: Table) -> Structure:
        """Free matrices for the covariates and the residuals make a free matrix for all the columns."""
        structure = find_structure(self.covariance if table.p else "VVI")
        if not self.responses:
            return structure
        roles = self.columns_by_role(table)
        return (
            structure
            if structure.free and not self.tied_residual
            else Conditional(structure, self.tied_residual, *roles)
        )

    def _items(self, table: Table) -> Items | None:
        schema = table.schema
        ordered = len(schema.of_kind(*ORDERED)) if schema else 0
        if self.n_traits and ordered <= 2 * self.n_traits:
            raise InputError(
                f"n_traits={self.n_traits} needs at least {2 * self.n_traits + 1} binary or ordinal columns, "
                f"and the data have {ordered}."
            )
        if not schema:
            return None
        formula = self.formulas.get("loc")
        moved = schema.of_kind(*ORDERED, *COUNTS) if formula and formula.columns else []
        if formula and not (table.p or (moved and not formula.sample)):
            raise InputError(f"{formula} moves none of these columns. Use weight_formula for their classes.")
        if formula and moved and (self.n_traits or formula.sample):
            raise InputError(
                "The terms of loc_formula would move the column "
                f"{quote(item.name for item in moved)}, and cannot "
                "do so beside n_traits or (1|sample). Take such columns as categorical, which "
                "it leaves alone."
            )
        terms = len(table.coding.terms["loc"].labels) if moved and table.coding else 0
        return Items(schema, self.n_traits, self.tied_traits, terms)

    def problem(self, table: Table) -> Problem:
        """Join the model to a table whose limits and resolution are settled."""
        components = self._count
        gate = GateWithNoise if self.noise else Gate
        return Problem(
            self._family(table),
            self._structure(table),
            components,
            table,
            gate(self._has_equal_weights, self.n_subcomponents),
            self.tied_shape,
            given_priors=self.priors.without("n_components") if self.is_auto else self.priors,
            items=self._items(table),
            sparse=self.sparse,
            given_values=self.fixed,
        )

    def table(self, X: Any, marks: Supervision = UNSUPERVISED) -> Table:
        """Return the rows as a checked table, with its limits and resolution settled."""
        check_given(self.formulas, marks.covariates)
        names = used_columns(self.formulas)
        if not is_dask(X):
            table = marks.applied_to(as_given(X))
            return self._settled(
                replace(table, covariates=matched(table, marks.covariates)) if names else table
            )

        from bayesmix.data.dask import distributed, sampled  # Dask is an extra

        return distributed(self._settled(sampled(X, marks, names)))

    def _schema(self, table: Table) -> Schema | None:
        schema = schema_of(table, self.columns)
        if not schema or self.columns != "auto" or len(schema.items) < table.p:
            return schema
        # A structure is for continuous columns, so whoever states one takes a table of ratings as such.
        ratings = [item.name for item in schema.of_kind("ordinal") if item.form == "number"]
        if self.covariance == "VVV" or self.n_traits:
            return schema
        return schema_of(table, dict.fromkeys(ratings, CONTINUOUS))

    def _settled(self, table: Table) -> Table:
        table = split(table, self._schema(table))
        check_fittable(table)
        table = with_settings(table, self.limits, self.resolution)
        return coded(transformed(table, self.transform), self.formulas)

    def checked(self, table: Table) -> Problem:
        """Return the problem of fitting a settled table, if this model can be fitted to it."""
        problem = self.problem(table)
        components = problem.n_components
        if not problem.structure.low_rank:
            check_more_rows_than(
                table, table.p, " A diagonal, factor or subspace structure needs fewer rows."
            )
        if slopes := problem.space.prior_layout.sizes.get("loc_term"):
            check_more_rows_than(table, slopes + 1, " Give loc_formula fewer terms.")
        if fixed_names(self.fixed) - {"weight"} and not table.p:
            raise InputError("These columns are all discrete, so only their weight can be held fixed.")
        if self.sparse and (problem.structure.ties_loc or not table.p):
            raise InputError("sparse=True needs continuous columns, and a structure that leaves loc free.")
        problem.structure.check(table.p, components)
        problem.family.check_features(table.p)
        problem.family.check_rows(table.rows)
        if components > len(table.fitted):
            raise InputError(f"There are more components ({components}) than rows ({len(table.fitted)}).")
        if not self.is_auto and problem.n_clusters < len(table.classes):
            raise InputError(
                f"The labels have {len(table.classes)} classes, so n_components must be at least that."
            )
        if components * table.p**2 > MAX_MATRIX_ENTRIES:
            raise InputError(f"Components times columns squared must be at most {MAX_MATRIX_ENTRIES:,}.")
        check_censoring(table, MAX_CENSORED - min(problem.family.most_shifts, table.p))
        problem.prior.check()
        return problem
