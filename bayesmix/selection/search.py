"""The work of `select`: every model by EM, and then the contenders by the method that was asked for."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils import parallel
from bayesmix._utils.arrays import Params, concatenate, take
from bayesmix.data.table import Table
from bayesmix.errors import BayesmixError, FitError, InputError
from bayesmix.fitting.methods import Start, maximum_likelihood, refine
from bayesmix.inference.em.screening import rough_starts, screening_fit
from bayesmix.inference.em.search import maximise
from bayesmix.inference.options import BRIEF
from bayesmix.inference.runtime import Runtime
from bayesmix.mixture import Mixture
from bayesmix.results.fit import Fit
from bayesmix.schema.scales import dense
from bayesmix.selection.compare import FROM_EM, NEEDING_DRAWS, ranking

CONTENDING = 24.0  # in BIC, or AIC for WAIC and LOO; EM's criteria are only a rough guide to the others
MAX_CONTENDERS = 8  # each costs a fit by NUTS
SAME_LIKELIHOOD = 0.01  # the tolerance of EM's search
WITHIN_REACH = 7.0  # in log evidence: a model that is further behind holds under 0.1% of the probability
MAX_SEARCHED = 48  # models of several structures, past which all but the leaders get only a rough fit

type Outcomes[T] = dict[str, T | str]


def _same_model(one: Fit, other: Fit) -> bool:
    """Tell whether two fits are of one model, as those of many structures are with one component."""
    alike = len({(fit.model.family, fit.problem.n_components, fit.n_parameters) for fit in (one, other)}) == 1
    return alike and abs(one.log_likelihood - other.log_likelihood) < SAME_LIKELIHOOD


@dataclass(frozen=True)
class Tasks:
    """The work on single models. It can go to another process, and a model that fails gives the reason."""

    table: Table
    entropy: int

    def runtime(self, name: str, stage: int) -> Runtime:
        """Each model's randomness depends on its name, and not on what else is in the grid."""
        return Runtime(np.random.default_rng([self.entropy, zlib.crc32(name.encode()), stage]), 1, False)

    def checked(self, model: Mixture) -> Mixture | str:
        """Return the model with the priors that apply to it, if EM can fit it."""
        try:
            problem = model.problem(self.table)
            problem.degeneracy.check_enough_rows()
            model = replace(model, priors=problem.prior.applicable)
            model.checked(self.table)
        except BayesmixError as error:
            return f"failed: {error}"
        return model

    def start(
        self, name: str, given: Mixture, options: Any, hints: Params | None, rough: bool = False
    ) -> Start | str:
        runtime = self.runtime(name, 2 * rough)
        if isinstance(model := self.checked(given), str):
            return model
        try:
            problem = model.problem(self.table)
            engine = screening_fit if rough else maximise
            hints = hints or (rough_starts(problem, runtime.rng) if rough else None)
            return maximum_likelihood(model, problem, options, runtime, hints, engine)
        except BayesmixError as error:
            return f"failed: {error}"

    def searched(
        self, name: str, model: Mixture, options: Any, hints: Params | None = None
    ) -> Outcomes[Start]:
        return {name: self.start(name, model, options, hints)}

    def screened(self, models: dict[str, Mixture], options: Any) -> Outcomes[Start]:
        """Fit models that differ only in structure.

        The richest goes first, and each starts from the others.
        """
        found: list[Params] = []
        outcomes: Outcomes[Start] = {}
        for name in sorted(
            models, key=lambda name: -models[name].problem(self.table).space.prior_layout.size
        ):
            hints = concatenate(found[:2] + found[2:][-2:]) if len(found) > 1 else None
            outcomes[name] = start = self.start(name, models[name], options, hints, rough=True)
            if not isinstance(start, str):
                found.append(dense(take(start.candidates, slice(1))))
        return outcomes

    def refined(self, name: str, start: Start, method: str, options: Any) -> Outcomes[Fit]:
        try:
            return {name: refine(start, method, options, self.runtime(name, 1), False)}
        except (FitError, InputError) as error:
            return {name: f"failed: {error}"}


class Search:
    def __init__(
        self,
        table: Table,
        grid: dict[str, Mixture],
        method: str,
        options: Any,
        runtime: Runtime,
        criterion: str,
        log_prior: pd.Series | None,
        executor: Any,
    ) -> None:
        self.grid = grid
        self.method = method
        self.options = options
        self.runtime = runtime
        self.criterion = criterion
        self.log_prior = log_prior
        self.executor = executor
        self.tasks = Tasks(table, int(runtime.rng.integers(2**62)))
        self.starts: dict[str, Start] = {}
        self.refined: dict[str, Fit] = {}
        self.failures: dict[str, str] = {}
        self.rough: set[str] = set()

    def _run(self, title: str, jobs: list[Callable[[], Outcomes[Any]]], results: dict[str, Any]) -> None:
        with self.runtime.bar(title, len(jobs), " jobs") as bar:
            for outcomes in parallel.run_all(jobs, self.executor, bar.update):
                for name, outcome in outcomes.items():
                    (self.failures if isinstance(outcome, str) else results)[name] = outcome

    def screen(self, roughly: bool) -> None:
        def kin(name: str) -> tuple[int, str]:
            return -int(self.grid[name].n_components), self.grid[name].family

        names = sorted(self.grid, key=kin)
        tasks = self.tasks
        options = self.options
        groups = [{name: self.grid[name] for name in group} for _, group in groupby(names, kin)]
        if roughly and len(names) > max(MAX_SEARCHED, len(groups)):
            self.rough = set(names)
            self._run("Screening", [partial(tasks.screened, group, options) for group in groups], self.starts)
        else:
            self._run(
                "Screening",
                [partial(tasks.searched, name, self.grid[name], options) for name in names],
                self.starts,
            )
        if not self.starts:
            raise FitError(f"Every model {self.failures[next(iter(self.grid))]}")
        gain = 0.0  # the most that the whole search has added to a rough fit, which any other may gain too
        while leaders := {name: self.starts[name] for name in self._leaders(gain) if name in self.rough}:
            jobs: list[Any] = [
                partial(tasks.searched, name, self.grid[name], options, start.candidates)
                for name, start in leaders.items()
            ]
            self._run("Searching", jobs, self.starts)
            self.rough -= set(leaders)
            gain = max(gain, *(start.fit.bic - self.starts[name].fit.bic for name, start in leaders.items()))
        self.starts = {name: self.starts[name] for name in self.grid if name in self.starts}

    def _leaders(self, allowance: float = 0.0) -> list[str]:
        """List the best by EM's criterion: two, and any others that are near the best."""
        guide = (
            "aic"
            if self.criterion in NEEDING_DRAWS
            else "bic"
            if self.criterion == "evidence"
            else self.criterion
        )
        fits = {name: self.starts[name].fit for name in self.grid if name in self.starts}
        score = {name: (fit.collapsed, getattr(fit, guide)) for name, fit in fits.items()}
        names: list[str] = []
        for name in sorted(score, key=score.__getitem__):
            if len(names) < MAX_CONTENDERS and not any(_same_model(fits[name], fits[kept]) for kept in names):
                names.append(name)
        collapsed, least = score[names[0]]
        return [
            name
            for rank, name in enumerate(names)
            if rank < 2 or score[name] <= (collapsed, least + CONTENDING + allowance)
        ]

    def contenders(self) -> list[str]:
        """List the leaders. BIC is too far from the evidence to rule a family out, so each has one."""
        if self.criterion != "evidence":
            return self._leaders()[: 1 if self.criterion in FROM_EM else None]
        best: dict[str, str] = {}
        for name in sorted(self.starts, key=lambda name: self.starts[name].fit.bic):
            if not self.starts[name].fit.collapsed:
                best.setdefault(self.grid[name].family, name)
        return list(dict.fromkeys([*self._leaders(), *best.values()]))

    def _next_in_line(self) -> list[str]:
        """List the untried neighbours in K of each kind of model's best, where they could yet lead.

        A model with a component to spare takes twenty times as long. So the search goes on only from a kind
        that is within reach of the best evidence, or that has one of BIC's leaders.
        """
        leaders = set(self._leaders())
        evidence = ranking(self.refined, "evidence")["log_evidence"].dropna()
        lines: dict[Any, list[str]] = {}
        for name in sorted(self.starts, key=lambda name: self.grid[name].n_components):
            lines.setdefault((self.grid[name].family, self.grid[name].covariance), []).append(name)
        names = []
        for line in lines.values():
            own = evidence[evidence.index.isin(line)]
            if own.empty:
                continue
            at = line.index(own.idxmax())
            within_reach = own.max() > evidence.max() - WITHIN_REACH
            if within_reach or leaders.intersection(line):
                names += line[at + 1 : at + 2]
            if within_reach:
                names += line[max(at - 1, 0) : at]
        return [name for name in names if name not in self.refined and name not in self.failures]

    def refine(self, names: list[str], options: Any) -> None:
        jobs: list[Any] = [
            partial(self.tasks.refined, name, self.starts[name], self.method, options) for name in names
        ]
        for batch in (
            [jobs] if self.executor else ([job] for job in jobs)
        ):  # here, each model's chains use the cores
            self._run(self.method.upper(), batch, self.refined)

    def sample(self, names: list[str]) -> None:
        """Refine these models, and go on to the next K of each for as long as the evidence rises.

        A model with a component to spare is slow to converge, and seldom wins. So each but EM's favourite
        gets one round of draws, and more only if it then leads.
        """
        adaptive = self.method == "nuts" and not self.options.draws and self.criterion not in FROM_EM
        brief = replace(self.options, **BRIEF) if adaptive else self.options
        self.refine(names[:1], self.options)
        tentative = []
        waiting = names[1:]
        while True:
            self.refine(waiting, brief)
            tentative += waiting if adaptive else []
            waiting = self._next_in_line() if self.refined and self.criterion == "evidence" else []
            if waiting:
                continue
            best = ranking(self.refined, self.criterion, self.log_prior).index[0] if self.refined else None
            if best not in tentative:
                return
            tentative.remove(best)
            self.refine([best], self.options)
