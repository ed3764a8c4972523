"""An unknown K by one fit for each number of components, outwards from the one that BIC prefers."""

from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Array, evenly
from bayesmix.errors import InputError
from bayesmix.fitting.auto_fit import AVERAGED_DRAWS, AutoFit
from bayesmix.fitting.methods import Start, maximum_likelihood, refine
from bayesmix.inference.jump.draws import AtCount
from bayesmix.inference.ladder import Ladder
from bayesmix.inference.options import BRIEF, NUTSOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.model.problem import Problem
from bayesmix.model.statement import Statement
from bayesmix.posterior import modes
from bayesmix.posterior.evidence import LogIntegral
from bayesmix.results.fit import Fit

# The search ends on each side at a number that is this far behind in log probability. Those past it are
# further behind still, so together they hold about a hundredth.
OUT_OF_REACH = 3.0
UNRELIABLE_ERROR = 1.0  # the least that an evidence is taken to be out by, if its own error is a guess


class _Rungs:
    def __init__(
        self, model: Statement, problem: Problem, log_mass: Array, options: NUTSOptions, runtime: Runtime
    ) -> None:
        self.model = model
        self.problem = problem
        self.log_mass = log_mass
        self.options = options
        self.runtime = runtime
        self.starts: dict[int, Start] = {}
        self.fits: dict[int, Fit] = {}
        self.integrals: dict[int, LogIntegral] = {}

    def allows(self, count: int) -> bool:
        if not (0 < count < len(self.log_mass) and np.isfinite(self.log_mass[count])):
            return False
        try:
            self.model.given(count).checked(self.problem.table)
        except InputError:
            return False
        return True

    def start(self, count: int) -> Start:
        if count not in self.starts:
            problem = replace(self.problem, n_components=count)
            self.starts[count] = maximum_likelihood(self.model, problem, self.options, self.runtime)
        return self.starts[count]

    def by_bic(self) -> int:
        count = int(np.isfinite(self.log_mass).argmax())
        while self.allows(count + 1):
            larger = self.start(count + 1).fit
            if larger.collapsed or larger.bic >= self.start(count).fit.bic:
                break
            count += 1
        return count

    def sample(self, count: int, options: NUTSOptions) -> None:
        fit = self.fits[count] = refine(self.start(count), "nuts", options, self.runtime, False)
        found = fit.integral
        self.integrals[count] = (
            found if found.reliable else found._replace(error=max(found.error, UNRELIABLE_ERROR))
        )

    def score(self, count: int) -> float:
        return float(self.integrals[count].log + self.log_mass[count])

    @property
    def best(self) -> int:
        return max(self.fits, key=self.score)

    def result(self) -> Ladder:
        counts = sorted(self.fits)
        occupied = np.zeros((len(counts), counts[-1] + 1))
        for row, count in zip(occupied, counts):
            row[1 : count + 1] = self.fits[count].occupied_components()
        ladder = Ladder(
            np.array([[count, *self.integrals[count]] for count in counts]), occupied, self.log_mass, {}
        )
        draws = {}
        for count, probability in ladder.frequencies["probability"].items():
            if size := round(probability * AVERAGED_DRAWS):
                estimates = self.fits[count].estimates
                values = modes.pooled(
                    [each.posterior.values for each in estimates if each.posterior],
                    [each.probability for each in estimates],
                )
                draws[count] = AtCount(evenly(values, size), {})
        return replace(ladder, draws=draws)


def fit_by_ladder(
    model: Statement, problem: Problem, log_mass: Array, options: NUTSOptions, runtime: Runtime
) -> AutoFit:
    """Each number but the likeliest gets one round of draws."""
    rungs = _Rungs(model, problem, log_mass, options, runtime)
    first = rungs.by_bic()
    rungs.sample(first, options)
    for step in 1, -1:
        count = first
        while rungs.allows(count + step) and rungs.score(count) > rungs.score(rungs.best) - OUT_OF_REACH:
            count += step
            rungs.sample(count, options if options.draws else replace(options, **BRIEF))
    finished = {first}
    while rungs.best not in finished and not options.draws:
        finished.add(rungs.best)
        rungs.sample(rungs.best, options)
    return AutoFit.of(rungs.fits[rungs.best], rungs.result())
