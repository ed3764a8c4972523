"""Each method's options, with their defaults and their limits."""

from dataclasses import dataclass

from bayesmix.arguments import check_between, check_flag, check_whole


@dataclass(frozen=True)
class MAPOptions:
    n_starts: int | None = None
    max_iter: int = 2000
    tol: float = 1e-6

    def __post_init__(self) -> None:
        if self.n_starts is not None:
            check_whole("n_starts", self.n_starts, 1)
        check_whole("max_iter", self.max_iter, 1)
        check_between("tol", self.tol, 0, float("inf"))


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
        check_whole("chains", self.chains, 1)
        if self.tune is not None:
            check_whole("tune", self.tune, 20)
        if self.draws is not None:
            check_whole("draws", self.draws, 8)
        if self.target_accept is not None:
            check_between("target_accept", self.target_accept, 0, 1)


@dataclass(frozen=True)
class ADVIOptions:
    mean_field: bool = False
    draws: int = 2000
    batch_size: int | None = None
    max_iter: int = 20_000
    tol: float = 0.005

    def __post_init__(self) -> None:
        check_flag("mean_field", self.mean_field)
        check_whole("draws", self.draws, 50)
        check_whole("max_iter", self.max_iter, 1)
        check_between("tol", self.tol, 0, float("inf"))
        if self.batch_size is not None:
            check_whole("batch_size", self.batch_size, 1)
