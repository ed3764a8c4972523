"""The work of `select`: every model by EM, and then the contenders by the method that was asked for."""

import zlib
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from bayesmix import parallel
from bayesmix.arrays import Params, concatenate, take
from bayesmix.data.table import Table
from bayesmix.errors import BayesmixError, FitError
from bayesmix.inference.em import glance, maximise, rough_starts
from bayesmix.inference.runtime import Runtime
from bayesmix.methods import Start, maximum_likelihood, refine
from bayesmix.mixture import Mixture
from bayesmix.results.fit import Fit
from bayesmix.scales import dense
from bayesmix.selection.compare import FROM_EM, NEEDING_DRAWS, ranking

CONTENDING = 24.0  # in BIC, or AIC for WAIC and LOO; EM's criteria are only a rough guide to the others
MOST_CONTENDERS = 8
MOST_SEARCHED = 48  # models of several structures, past which all but the leaders get only a rough fit


class Search:
    def __init__(
        self,
        table: Table,
        grid: dict[str, Mixture],
        method: str,
        options: Any,
        runtime: Runtime,
        criterion: str,
    ) -> None:
        self.table, self.grid, self.method, self.options, self.runtime = table, grid, method, options, runtime
        self.entropy = int(runtime.rng.integers(2**62))
        self.starts: dict[str, Start] = {}
        self.refined: dict[str, Fit] = {}
        self.failures: dict[str, str] = {}
        self.criterion, self.rough = criterion, set[str]()

    def _runtime(self, name: str, stage: int) -> Runtime:
        """Each model's randomness depends on its name, and not on what else is in the grid."""
        return replace(
            self.runtime,
            rng=np.random.default_rng([self.entropy, zlib.crc32(name.encode()), stage]),
            progress=False,
        )

    def _fit(self, name: str, hints: Params | None = None, rough: bool = False) -> None:
        model, runtime = self.grid[name], self._runtime(name, 2 * rough)
        try:
            problem = model.problem(self.table)
            problem.check_enough_rows()
            model = replace(model, priors=problem.applicable_priors)
            problem, engine = model.checked(self.table), glance if rough else maximise
            hints = hints or (rough_starts(problem, runtime.rng) if rough else None)
            self.starts[name] = maximum_likelihood(model, problem, self.options, runtime, hints, engine)
        except BayesmixError as error:
            self.failures[name] = f"failed: {error}"
        (self.rough.add if rough else self.rough.discard)(name)

    def _fit_roughly(self, names: list[str]) -> None:
        """Models that differ only in structure. The richest goes first, and each starts from the others."""
        found: list[Params] = []
        for name in sorted(names, key=lambda name: -self.grid[name].problem(self.table).n_parameters):
            self._fit(name, concatenate(found[:2] + found[2:][-2:]) if len(found) > 1 else None, rough=True)
            if name in self.starts:
                found.append(dense(take(self.starts[name].candidates, slice(1))))

    def screen(self, roughly: bool) -> None:
        def kin(name: str) -> tuple[int, str]:
            return -self.grid[name].n_components, self.grid[name].family

        groups = [list(group) for _, group in groupby(sorted(self.grid, key=kin), kin)]
        roughly &= len(self.grid) > max(MOST_SEARCHED, len(groups))

        def fit(names: list[str]) -> None:
            self._fit_roughly(names) if roughly else self._fit(names[0])
            bar.update(len(names))

        with self.runtime.bar("Screening", len(self.grid), " models") as bar:
            parallel.in_threads(fit, groups if roughly else ([name] for group in groups for name in group))
        if not self.starts:
            raise FitError(f"Every model {self.failures[next(iter(self.grid))]}")
        gain = 0.0  # the most that the whole search has added to a rough fit, which any other may gain too
        while leaders := {name: self.starts[name] for name in self._leaders(gain) if name in self.rough}:
            parallel.in_threads(lambda name: self._fit(name, self.starts[name].candidates), leaders)
            gain = max(gain, *(start.fit.bic - self.starts[name].fit.bic for name, start in leaders.items()))
        self.starts = {name: self.starts[name] for name in self.grid if name in self.starts}

    def _leaders(self, allowance: float = 0.0) -> list[str]:
        """By EM's criterion, best first: two, and any others that are near the best."""
        guide = (
            "aic"
            if self.criterion in NEEDING_DRAWS
            else "bic"
            if self.criterion == "evidence"
            else self.criterion
        )
        fits = {name: self.starts[name].fit for name in self.grid if name in self.starts}
        score = {name: (fit.collapsed, getattr(fit, guide)) for name, fit in fits.items()}
        names = sorted(score, key=score.__getitem__)[:MOST_CONTENDERS]
        collapsed, least = score[names[0]]
        return [
            name
            for rank, name in enumerate(names)
            if rank < 2 or score[name] <= (collapsed, least + CONTENDING + allowance)
        ]

    def contenders(self) -> list[str]:
        return self._leaders()[: 1 if self.criterion in FROM_EM else None]

    def refine(self, names: list[str], options: Any) -> None:
        def one(name: str) -> None:
            try:
                self.refined[name] = refine(
                    self.starts[name], self.method, options, self._runtime(name, 1), False
                )
            except FitError as error:
                self.failures[name] = f"failed: {error}"

        with self.runtime.bar(self.method.upper(), len(names), " models") as bar:
            for name in names:
                one(name)
                bar.update()

    def sample(self, names: list[str]) -> None:
        """A model with a component to spare is slow to converge, and seldom wins.

        So each but EM's favourite gets one round of draws, and more only if it then leads.
        """
        adaptive = self.method == "nuts" and not self.options.draws and self.criterion not in FROM_EM
        tentative = names[1:] if adaptive else []
        self.refine([name for name in names if name not in tentative], self.options)
        self.refine(tentative, replace(self.options, draws=500, target_accept=0.85) if adaptive else None)
        while self.refined and (best := ranking(self.refined, self.criterion).index[0]) in tentative:
            tentative.remove(best)
            self.refine([best], self.options)
