"""Each method's options, with their defaults and their limits."""

from dataclasses import dataclass
from typing import Any

from bayesmix._utils.arguments import check_between, check_flag, check_integer
from bayesmix.errors import InputError

MIN_CHAIN_DRAWS = 8  # that R-hat can be computed from
# One round at a long step gives an evidence to about 0.3, which is enough to rank a runner-up.
BRIEF: dict[str, Any] = {"draws": 500, "target_accept": 0.85}
MIN_TUNE = 20  # steps in which a step size settles
# Far past any use, and so a slip that would otherwise exhaust the memory or never end.
MAX_STARTS = 10_000
MAX_CHAINS = 1000
MAX_DRAWS = 10_000_000
MAX_ITERATIONS = 10**12
MAX_STORED = 250_000_000  # numbers, in all the draws or starts


def _check_stored(count: int, what: str, size: int) -> None:
    if count * size > MAX_STORED:
        raise InputError(
            f"{what} must be at most {MAX_STORED // size:,} for a model of this size, not {count:,}."
        )


@dataclass(frozen=True)
class MAPOptions:
    n_starts: int | None = None
    max_iter: int = 2000
    tol: float = 1e-6

    def __post_init__(self) -> None:
        if self.n_starts is not None:
            check_integer("n_starts", self.n_starts, 1, MAX_STARTS)
        check_integer("max_iter", self.max_iter, 1, MAX_ITERATIONS)
        check_between("tol", self.tol, 0, float("inf"))

    def check_size(self, size: int) -> None:
        """Refuse options that would exhaust the memory, for a model with this many parameters."""
        _check_stored(
            self.n_starts or 0, "n_starts", 100 * size
        )  # each has a history, and a view of the rows


@dataclass(frozen=True)
class EMOptions(MAPOptions):
    trim: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trim:
            check_between("trim", self.trim, 0, 0.5)


@dataclass(frozen=True)
class NUTSOptions:
    """Where `draws` or `target_accept` is None, the sampler raises it as the diagnostics demand."""

    chains: int = 4
    draws: int | None = None
    tune: int | None = None
    target_accept: float | None = None
    latent: bool = False

    def __post_init__(self) -> None:
        check_flag("latent", self.latent)
        check_integer("chains", self.chains, 1, MAX_CHAINS)
        if self.tune is not None:
            check_integer("tune", self.tune, MIN_TUNE, MAX_DRAWS)
        if self.draws is not None:
            check_integer("draws", self.draws, MIN_CHAIN_DRAWS, MAX_DRAWS)
        if self.target_accept is not None:
            check_between("target_accept", self.target_accept, 0, 1)

    @property
    def suit_jumps(self) -> bool:
        """Whether reversible-jump chains can honour them."""
        return not self.latent and self.target_accept is None

    def check_size(self, size: int) -> None:
        _check_stored(
            self.chains * ((self.draws or 1000) + (self.tune or 0)), "chains times (draws + tune)", size
        )


@dataclass(frozen=True)
class ADVIOptions:
    mean_field: bool = False
    draws: int = 2000
    batch_size: int | None = None
    max_iter: int = 20_000
    tol: float = 0.005

    def __post_init__(self) -> None:
        check_flag("mean_field", self.mean_field)
        check_integer("draws", self.draws, 50, MAX_DRAWS)
        check_integer("max_iter", self.max_iter, 1)
        check_between("tol", self.tol, 0, float("inf"))
        if self.batch_size is not None:
            check_integer("batch_size", self.batch_size, 1)

    def check_size(self, size: int) -> None:
        _check_stored(self.draws, "draws", size)
