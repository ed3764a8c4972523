"""One chain: its start, its warm-up, and the draws that it has made."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Array, Params, diagonal, outer, take
from bayesmix.data.rows import Rows
from bayesmix.errors import FitError
from bayesmix.inference.em.subsamples import subsample
from bayesmix.inference.jump.encoding import Encoding
from bayesmix.inference.jump.pruning import pruned
from bayesmix.inference.partitions import k_means, standardised
from bayesmix.kernels.jump.chain import COUNT, HYPERPARAMETERS, LOG_LIKELIHOOD, Schedule, advance
from bayesmix.kernels.jump.state import CENTRE, NOISE, SHAPES, STEP, VISITS
from bayesmix.model.simulation import conditional_draws
from bayesmix.structures.correlated import vine

type Progress = Callable[[int], object]

# An iteration spends about as long on its jumps as on its trajectory. Halving or doubling any of these
# changes the effective draws a second by less than they vary from table to table.
LENGTH = 2.0  # of a trajectory on average, in posterior sds
MAX_LEAPFROGS = 24
OVERLAPS = 4
GROWTHS = 3
SPLITS = 3
CAREFUL = 1
BIRTHS = 4
RUNS = 1
MAX_COLLAPSED = 1000  # rows; with more, one row hardly moves its component
ACCEPTANCE = 0.75  # of the Hamiltonian steps, which is near the best in many dimensions
RUN_ACCEPTANCE = 0.4  # of the collapsed runs, most of whose cost does not depend on their length
MIN_VISITS = 4
MAX_VISITS = 2  # to each row in one run
FIRST_STEP = 0.15
FIRST_VISITS = 50
FIRST_INFORMATION = 0.1  # of one row, about a slant, a shape or the noise
STEP_RANGE = 0.005, 1.0
INFORMATION_RANGE = 1e-3, 1e3
BATCH = 10  # iterations between adaptations
# An iteration's work is counted as that of one sweep and a fixed part; and for each component, a part for
# each shape and some products of matrices.
OF_ITERATION = 25_000
OF_SHAPE = 3000
OF_MATRICES = 4
CALL_WORK = 3e7  # between two looks for an interrupt
MAX_CALL = 500  # iterations, whose components need room for the most that there may be
# A large table is met a part at a time, since clusters merge readily only while their rows are few.
FIRST_ROWS = 500
STAGE_RATIO = 3
MIN_STAGE = 60  # iterations on each part
PRUNED_FROM = 1000  # rows
START_RIDGE = 0.05  # of the columns' variances in each starting spread, as one more row


class Chain:
    """A chain's state, with its `trace` of every iteration and the components of those that were `kept`.

    It starts from a set of the model's variables, or from a partition by k-means into a number of parts, on
    `rows` that may be a sample of the table's.
    """

    def __init__(self, encoding: Encoding, start: int | Params, rows: Rows, rng: np.random.Generator) -> None:
        self.encoding = encoding
        self.rng = rng
        self.tuning = np.ones(SHAPES + encoding.shape.shapes)
        self.tuning[STEP] = FIRST_STEP
        self.tuning[VISITS] = FIRST_VISITS
        self.tuning[NOISE:] = FIRST_INFORMATION
        self.trace = np.empty((0, HYPERPARAMETERS + encoding.shape.hyperparameters))
        self.kept: list[Array] = []  # the components of every `thinning`-th iteration, end to end
        self.thinning = 1
        self.spent = 0  # operations
        self.rows = rows
        self.values = encoding.completed(self._by_k_means(start) if isinstance(start, int) else start)
        self.position = encoding.position(self.values)

    def _by_k_means(self, count: int) -> Params:
        table = self.encoding.problem.table
        white = standardised(table, self.rows, self.rng)
        (member,) = k_means(white, self.rows.label, np.arange(count), 1, self.rng)
        member = member * self.rows.frequency
        rows = member.sum(axis=1) + 1
        centre = (member @ white + white.mean(axis=0)) / rows[:, None]
        gaps = white - centre[:, None]
        scatter = (gaps.mT * member[:, None]) @ gaps + START_RIDGE * table.p * np.eye(table.p)
        spread = scatter / rows[:, None, None] * outer(table.unit, table.unit)
        located = {"weight": rows / rows.sum(), "centre": table.origin + table.unit * centre}
        return located | {"variance": diagonal(spread), "vine": vine(spread)}

    def _fill_in(self) -> None:
        """Give each unseen cell a value that the present components might have."""
        rows = self.rows
        guide = np.array(rows.values, order="C")
        incomplete = (np.isnan(rows.values) | (rows.side != 0)).any(axis=1)
        if incomplete.any():
            problem = replace(self.encoding.problem, n_components=len(self.values["weight"]))
            params = problem.space.to_params(take(self.values, None))
            (drawn,) = conditional_draws(problem, params, rows[incomplete], self.rng, completed=True)["rows"]
            seen = np.where(np.isnan(guide[incomplete]), problem.table.origin, guide[incomplete])
            guide[incomplete] = np.where(np.isfinite(drawn), drawn, seen)
        self.given = self.encoding.given(rows, guide)
        self.swept = Rows(guide) if len(self.given.bounds) else rows

    @property
    def work(self) -> int:
        """The operations of one iteration now."""
        count = int(self.position.n_components[0])
        of_each = OF_SHAPE * self.encoding.shape.shapes + OF_MATRICES * self.rows.p**3
        return OF_ITERATION + count * of_each + self.encoding.problem.likelihood.work(self.swept, count)

    def _advance(self, iterations: int, thinning: int) -> tuple[Array, Array, Array]:
        """Return the trace, the components that were kept, and the means that the moves record."""
        shape = self.encoding.shape
        record = np.zeros(len(self.tuning))
        trace = np.empty((iterations, self.trace.shape[1]))
        kept = np.empty((-(-iterations // thinning) * shape.most, self.encoding.width))
        leapfrogs = round(min(LENGTH / self.tuning[STEP], MAX_LEAPFROGS))
        runs = RUNS if len(self.rows) <= MAX_COLLAPSED else 0
        schedule = Schedule(leapfrogs, OVERLAPS, runs, GROWTHS, SPLITS, CAREFUL, BIRTHS, thinning)
        used = advance(self.rng, self.given, self.position, schedule, self.tuning, record, trace, kept)
        self.spent += iterations * self.work
        return trace, kept[:used].copy(), record / iterations

    def adapt(self, iterations: int, done: Progress) -> None:
        """Learn the step and the masses on the present rows, and leave the last draw in `values`."""
        batches = max(iterations // BATCH, 1)
        for batch in range(batches):
            if batch in (0, batches // 2):
                self._fill_in()
            trace, kept, record = self._advance(BATCH, BATCH)
            if not np.isfinite(trace[-1, LOG_LIKELIHOOD]):
                raise FitError("the posterior density is not finite at a chain's start")
            self.values = take(self.encoding.values(kept[None], trace[:1]), 0)
            rate = min(1, 3 / (1 + batch) ** 0.7)
            step = self.tuning[STEP] * np.exp(rate * (record[STEP] - ACCEPTANCE))
            self.tuning[STEP] = np.clip(step, *STEP_RANGE)
            visits = self.tuning[VISITS] * np.exp(2 * rate * (record[VISITS] - RUN_ACCEPTANCE))
            self.tuning[VISITS] = np.clip(visits, MIN_VISITS, MAX_VISITS * len(self.rows))
            ratio = np.nan_to_num(record[CENTRE:], nan=1.0).clip(0.25, 4)
            self.tuning[CENTRE:] = np.clip(self.tuning[CENTRE:] * ratio ** (rate / 2), *INFORMATION_RANGE)
            done(BATCH)

    def warm_up(self, iterations: int, done: Progress) -> None:
        """Adapt on more and more of the rows, with fewer iterations each time, and end on all of them."""
        problem = self.encoding.problem
        every = problem.table.fitted
        self.adapt(iterations, done)
        while len(self.rows) < len(every):
            iterations = max(iterations // 2, MIN_STAGE)
            self.rows = subsample(every, STAGE_RATIO * len(self.rows), problem, self.rng)
            self.adapt(iterations, done)
        if len(every) > PRUNED_FROM and (emptied := pruned(problem, self.values, self.rng)):
            self.values = emptied
            self.position = self.encoding.position(emptied)
            self.adapt(MIN_STAGE, done)
        self._fill_in()

    def extend(self, iterations: int, done: Progress) -> None:
        """Make this many more iterations, which is a multiple of `thinning`."""
        traces = [self.trace]
        while iterations:
            affordable = int(min(CALL_WORK / self.work, MAX_CALL))
            step = min(max(affordable // self.thinning, 1) * self.thinning, iterations)
            trace, kept, _ = self._advance(step, self.thinning)
            traces.append(trace)
            self.kept.append(kept)
            iterations -= step
            done(step)
        self.trace = np.concatenate(traces)

    def at_count(self, count: int) -> tuple[Array, Array]:
        """Return the kept sets (S, count, width) with this many components, and their rows of the trace."""
        trace = self.trace[:: self.thinning]
        counts = trace[:, COUNT].astype(int)
        components = np.concatenate(self.kept)[np.repeat(counts == count, counts)]
        return components.reshape(-1, count, self.encoding.width), trace[counts == count]

    def reweigh(self, change: Array) -> None:
        """Add to the log prior of each number of components. No draw is then good for the odds of K."""
        start = self.encoding.prior[0].log_mass
        self.position.numbers[start : start + len(change)] += change

    def _keep(self, chosen: Array) -> None:
        counts = self.trace[:: self.thinning, COUNT].astype(int)
        self.kept = [np.concatenate(self.kept)[np.repeat(chosen[: len(counts)], counts)]]

    def thin(self) -> None:
        """Keep every second set from now on, and of those so far."""
        self._keep(np.arange(len(self.trace)) % 2 == 0)
        self.thinning *= 2

    def forget(self, iterations: int) -> None:
        """Count the first iterations, a multiple of `thinning`, as warm-up."""
        self._keep(np.arange(len(self.trace)) >= iterations // self.thinning)
        self.trace = self.trace[iterations:]
