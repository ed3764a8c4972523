"""The default work of `select`: each family is sampled once, with K unknown.

The chains give the odds of the numbers of components within a family. One bridge estimate turns those into
evidences, which makes the families comparable (Nobile 2004).
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmix._utils import parallel
from bayesmix.data.table import Table
from bayesmix.errors import BayesmixError, FitError
from bayesmix.fitting.methods import fit_from_jumps
from bayesmix.fitting.unknown_count import finished, sampler_of, suits_jumps
from bayesmix.inference.jump.chain import Progress
from bayesmix.inference.jump.draws import Anchor, Jumps
from bayesmix.inference.jump.rounds import Goal, add_round, settle
from bayesmix.inference.jump.sampler import Sampler
from bayesmix.inference.options import NUTSOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.mixture import Mixture
from bayesmix.model.hierarchy import count_prior
from bayesmix.posterior import criteria
from bayesmix.posterior.evidence import LogIntegral
from bayesmix.results import pointwise
from bayesmix.results.fit import Fit
from bayesmix.schema.laws import CountLaw
from bayesmix.selection.compare import BY_POSTERIOR, other_criteria
from bayesmix.selection.search import Tasks
from bayesmix.selection.selection import SCREENED_OUT, Selection, described, log_prior_of

# Iterations of each chain, as the budget allows, which tell a family that is far behind.
SHORT_RUN = 64, 250
# A contender's probabilities are then good enough to rank by, and the leader's to quote.
CONTENDER = Goal(0.06, 5e8)
LEADER = Goal(0.04, 3e9)
WITHIN_REACH = 3.0  # in log evidence, beside two errors: a family further behind has under 5%
MIN_DRAWS = 20  # of one number of components, below which its frequency is a guess
GOOD_EVIDENCE = 0.25  # the error of a family's log evidence that is not worth finding again from more draws


def can_survey(table: Table, grid: dict[str, Mixture], method: str, options: Any) -> bool:
    """Tell whether chains can move through the grid: it has a run of numbers, and no constraints."""
    counts = sorted({int(model.n_components) for model in grid.values()})
    unbroken = len(counts) > 1 and counts[-1] - counts[0] == len(counts) - 1
    return unbroken and suits_jumps(method, options) and all(model.can_jump(table) for model in grid.values())


def _ignore(_: int) -> None:
    """Take no notice of progress, which another process cannot show."""


@dataclass(eq=False)
class Line:
    """One family's chains, and its models by their number of components. It can go to another process."""

    model: Mixture
    names: dict[int, str]
    sampler: Sampler
    tasks: Tasks
    jumps: Jumps = field(init=False)
    anchor: Anchor = field(init=False)
    anchored_at: int = 0  # the operations spent by then
    fits: dict[int, Fit] = field(default_factory=dict)

    @property
    def total(self) -> LogIntegral:
        """The evidence over every number of components."""
        return self.jumps.through(self.anchor)

    def _bridge(self, done: Progress) -> Line:
        """Find one model's evidence, with more draws if those so far are too few for it."""
        problem = self.sampler.encoding.problem
        while not self.jumps.anchors(problem):
            self.jumps = self.sampler.double(done).result()
        count, integral = self.jumps.anchor(problem)
        problem = replace(problem, n_components=count)
        draws = problem.space.to_params(self.jumps.draws[count].few)
        self.anchor = Anchor(count, pointwise.corrected(problem, draws, integral))
        self.anchored_at = self.sampler.spent
        return self

    def _updated(self, jumps: Jumps, done: Progress) -> Line:
        """Take up longer chains, and bridge again if the first bridge is no longer good enough."""
        self.jumps = jumps
        if self.sampler.spent == self.anchored_at:
            return self
        good = (
            self.anchor.n_components in jumps.draws
            and self.total.reliable
            and self.total.error < GOOD_EVIDENCE
        )
        return self if good else self._bridge(done)

    def started(self, done: Progress) -> Line:
        affordable = self.sampler.warm_up(done).affordable(CONTENDER.budget)
        self.jumps = self.sampler.extend(np.clip(affordable, *SHORT_RUN), done).result()
        return self._bridge(done)

    def contended(self, done: Progress) -> Line:
        goal = CONTENDER.scaled(self.sampler.options)
        if not self.total.reliable:
            add_round(self.sampler, math.inf, goal.budget, done)
        return self._updated(settle(self.sampler, goal, done).result(), done)

    def led(self, done: Progress) -> Line:
        """Go on until the likeliest model's fit has converged, if it can."""
        runtime = self.tasks.runtime(self.model.family, 1)
        fit, jumps = finished(self.model, self.sampler, LEADER.scaled(self.sampler.options), runtime, done)
        self.fits = {jumps.likeliest: replace(fit, model=self.model.given(jumps.likeliest))}
        return self._updated(jumps, done)

    def fit(self, count: int) -> Fit:
        if count not in self.fits:
            problem = replace(self.sampler.encoding.problem, n_components=count)
            runtime = self.tasks.runtime(self.names[count], 1)
            self.fits[count] = fit_from_jumps(
                self.model.given(count), problem, self.jumps, self.sampler.options, runtime
            )
        return self.fits[count]

    @property
    def best(self) -> float:
        """The log of the likeliest model's evidence times its prior."""
        return self.total.log + math.log(self.jumps.frequencies["probability"][self.jumps.likeliest])

    @property
    def evidences(self) -> pd.DataFrame:
        """Tabulate the models that the chains visited often enough. `own_error` is that within the family."""
        jumps = self.jumps
        often = [count for count, own in jumps.draws.items() if own.size >= MIN_DRAWS and count in self.names]
        share, error = jumps.frequencies.loc[often].to_numpy().T
        values = self.total.log + np.log(share) - jumps.log_prior[often]
        errors = np.hypot(self.total.error, error / share)
        judge = partial(criteria.sampled_evidence, by_chains=True, converged=jumps.agreed)
        reasons = [judge(LogIntegral(*pair, self.total.reliable)).reason for pair in zip(values, errors)]
        columns = {"log_evidence": values, "evidence_error": errors, "own_error": error / share}
        columns |= {"family": self.model.family, "converged": jumps.agreed, "unreliable_because": reasons}
        return pd.DataFrame(columns, [self.names[count] for count in often])


class LazyFits(Mapping[str, Fit]):
    """Fits by name, each of which is made when it is first asked for."""

    def __init__(self, makers: dict[str, Callable[[], Fit]]) -> None:
        self.makers = makers
        self.made: dict[str, Fit] = {}

    def __getitem__(self, name: str) -> Fit:
        if name not in self.made:
            self.made[name] = self.makers[name]()
        return self.made[name]

    def __contains__(self, name: object) -> bool:
        return name in self.makers

    def __iter__(self) -> Iterator[str]:
        return iter(self.makers)

    def __len__(self) -> int:
        return len(self.makers)


@dataclass(frozen=True, eq=False, repr=False)
class Survey(Selection):
    """A selection that needed only the evidences. Its other criteria are worked out when they are read."""

    @cached_property
    def table(self) -> pd.DataFrame:
        ranked = self.ranks.index[self.ranks["status"] == "ranked"]
        others, _ = other_criteria({name: self.fits[name] for name in ranked}, "evidence")
        return self.ranks.join(others).rename_axis(index="model", columns=self.ranks.columns.name)


type Job = Callable[[Progress], Line]


def _attempt(job: Job, done: Progress) -> Line | str:
    try:
        return job(done)
    except BayesmixError as error:
        return f"failed: {error}"


def _started(
    tasks: Tasks, models: dict[str, Mixture], law: CountLaw, options: NUTSOptions, done: Progress
) -> Line:
    names = {int(model.n_components): name for name, model in models.items()}
    first = next(iter(models.values()))
    model = replace(first, n_components="auto", priors=first.problem(tasks.table).prior.applicable)
    problem = model.checked(tasks.table)
    log_mass = count_prior(law, max(min(names), problem.n_known), max(names))
    sampler = sampler_of(problem, log_mass, options, tasks.runtime(model.family, 0).rng)
    return Line(model, names, sampler, tasks).started(done)


def by_em(tasks: Tasks, name: str, model: Mixture) -> Fit:
    start = tasks.start(name, model, NUTSOptions(), None)
    if isinstance(start, str):
        raise FitError(f"{name} {start}")
    return start.fit


def _ranks(
    lines: list[Line], grid: dict[str, Mixture], log_prior: pd.Series, failures: dict[str, str]
) -> pd.DataFrame:
    table = pd.concat([line.evidences for line in lines])
    table["log_prior"] = log_prior
    log_odds = (table["log_evidence"] + table["log_prior"]).sort_values(ascending=False)
    table = table.loc[log_odds.index]
    best = table.iloc[0]
    within = np.hypot(table.pop("own_error"), best["own_error"])
    between = np.hypot(table["evidence_error"], best["evidence_error"])
    difference = log_odds.max() - log_odds
    front = {
        "log_evidence": table.pop("log_evidence"),
        "difference": difference,
        "difference_error": within.where(table.pop("family") == best["family"], between) * (difference > 0),
        "probability": np.exp(-difference) / np.exp(-difference).sum(),
        "reliable": table["unreliable_because"] == "",
    }
    table = (
        pd.DataFrame(front).join(table).assign(method="nuts", evidence_by="bridge sampling", status="ranked")
    )
    table = table.reindex([*table.index, *(name for name in grid if name not in table.index)])
    table["status"] = table["status"].fillna(failures).fillna(SCREENED_OUT)
    return described(table, grid, BY_POSTERIOR)


def survey(
    table: Table,
    grid: dict[str, Mixture],
    law: CountLaw,
    options: NUTSOptions,
    runtime: Runtime,
    executor: Any,
) -> Selection:
    """Sample every family briefly, then those that are near the best for longer, and the best for longest."""
    tasks = Tasks(table, int(runtime.rng.integers(2**62)))
    families: dict[str, dict[str, Mixture]] = {}
    for name, model in grid.items():
        families.setdefault(model.family, {})[name] = model
    lines: dict[str, Line] = {}
    failures: dict[str, str] = {}

    def run(title: str, jobs: dict[str, Job]) -> None:
        with runtime.bar(title, None, " draws") as bar:
            done = _ignore if executor else bar.update
            attempts: list[Any] = [partial(_attempt, job, done) for job in jobs.values()]
            for family, outcome in zip(jobs, parallel.run_all(attempts, executor, bar.refresh)):
                if isinstance(outcome, str):
                    lines.pop(family, None)
                    failures.update(dict.fromkeys(families[family], outcome))
                else:
                    lines[family] = outcome
        if not lines:
            raise FitError(f"Every model {failures[next(iter(grid))]}")

    def leader() -> str:
        return max(lines, key=lambda family: lines[family].best)

    def within_reach(line: Line) -> bool:
        best = lines[leader()].total
        return best.log - line.total.log < WITHIN_REACH + 2 * math.hypot(best.error, line.total.error)

    run(
        "Families",
        {family: partial(_started, tasks, models, law, options) for family, models in families.items()},
    )
    run("Contenders", {family: line.contended for family, line in lines.items() if within_reach(line)})
    led: set[str] = set()
    while (family := leader()) not in led:
        led.add(family)
        run("The best", {family: lines[family].led})

    ranked = {name for line in lines.values() for name in line.evidences.index}
    for name in grid.keys() - ranked - failures.keys():
        if isinstance(outcome := tasks.checked(grid[name]), str):
            failures[name] = outcome
    ranks = _ranks(list(lines.values()), grid, log_prior_of(grid, law), failures)
    makers: dict[str, Callable[[], Fit]] = {}
    for name, status in ranks["status"].items():
        model = grid[name]
        if status == "ranked":
            makers[name] = partial(lines[model.family].fit, int(model.n_components))
        elif status == SCREENED_OUT:
            makers[name] = partial(by_em, tasks, name, model)
    return Survey(ranks, LazyFits(makers))
