"""`from_pymc`: the way back from a user's PyMC model to a clustering."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmix._utils.arrays import Array, Params, Seed, strided, take
from bayesmix._utils.display import quote
from bayesmix.errors import ConvergenceWarning, InputError
from bayesmix.inference.mcmc.nuts import LARGEST_DENSE, sample_with_diagonal_metric
from bayesmix.inference.model_density import ModelDensity
from bayesmix.inference.modes import from_partitions
from bayesmix.inference.modes.peaks import Peak
from bayesmix.inference.modes.search import MAX_BASINS, find_basins, sample_modes
from bayesmix.inference.options import MIN_CHAIN_DRAWS, NUTSOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.posterior import evidence
from bayesmix.posterior.diagnostics import diagnose
from bayesmix.posterior.modes import Mode, probabilities
from bayesmix.posterior.regions import Region
from bayesmix.posterior.relabel import ALIGNING_DRAWS, relabel
from bayesmix.pymc.reading import read
from bayesmix.results.estimate import Estimate
from bayesmix.results.posterior import Posterior
from bayesmix.results.pymc_fit import PyMCFit

if TYPE_CHECKING:
    import pymc as pm

CHECKED = 4  # positions of each kind, near the peaks and far from them, at which symmetry is tested
MAX_UNSAMPLED = 0.05  # the share of the posterior, by Laplace's approximation, in modes that were passed over
MAX_MEAN_GRADIENT = 1.0  # in its sds, beside the Monte Carlo error: as if the draws were moved by one sd
APART = 1.2  # an R-hat that suggests chains in different modes
PYMC_ACCEPTANCE = 0.8  # its default, which the advice on divergences starts from


def _symmetric(target: ModelDensity, near: Array, rng: np.random.Generator) -> ModelDensity:
    """Test for symmetry where the posterior is, and also where only the prior would differ."""
    return target.with_symmetry(np.vstack([near, from_partitions.jittered(target, CHECKED, rng)]))


def _unsampled(target: ModelDensity, peaks: list[Peak]) -> str:
    """Say so if the posterior has modes of some weight beside those that can be sampled."""
    if len(peaks) <= MAX_BASINS or target.size > LARGEST_DENSE:
        return ""
    shares = evidence.combined([evidence.laplace(target, basin.law) for basin in find_basins(target, peaks)])[
        1
    ]
    return (
        f"the posterior has more than {MAX_BASINS} modes" if shares[MAX_BASINS:].sum() > MAX_UNSAMPLED else ""
    )


def _unvisited(target: ModelDensity, draws: Array, rng: np.random.Generator) -> str:
    """Say so if the draws miss a mode of some weight, as they will where K! cannot stand in for it."""
    if not target.symmetry.kinds.any() or target.latents or target.size > LARGEST_DENSE:
        return ""
    basins = find_basins(target, from_partitions.highest_peaks(target, *from_partitions.search(target, rng)))
    shares = evidence.combined([evidence.laplace(target, basin.law) for basin in basins])[1]
    missed = np.delete(shares, np.unique(Region(tuple(basins)).nearest(draws))).sum()
    return (
        "the draws miss some of the posterior's modes; let from_pymc sample" if missed > MAX_UNSAMPLED else ""
    )


def _sampled(
    target: ModelDensity, options: NUTSOptions, runtime: Runtime
) -> tuple[ModelDensity, list[Mode], str]:
    options.check_size(target.size)
    positions, values = from_partitions.search(target, runtime.rng)
    target = _symmetric(target, positions[:CHECKED], runtime.rng)
    peaks = from_partitions.highest_peaks(target, positions, values)
    if target.latents or peaks[0].diagnostics.degenerate:
        options = replace(options, latent=bool(target.latents))
        return target, [sample_with_diagonal_metric(target, peaks[0].position, options, runtime)], ""
    modes = sample_modes(target, peaks, options, runtime)
    return target, modes, _unsampled(target, peaks)


def _given_draws(target: ModelDensity, idata: Any) -> tuple[Params, Params]:
    """Return the free variables (draws, ...) and the sampler's statistics (chains, draws)."""
    groups = getattr(idata, "children", {})
    if "posterior" not in groups:
        raise InputError("idata must be the tree that pm.sample returns, with the group posterior.")
    posterior = groups["posterior"].to_dataset().transpose("chain", "draw", ...)
    if missing := [name for name in target.shapes if name not in posterior]:
        raise InputError(
            f"idata has no draws of {quote(missing)}. It needs every free variable of the model."
        )
    chains = posterior.sizes["chain"], posterior.sizes["draw"]
    if chains[1] < MIN_CHAIN_DRAWS:
        raise InputError(f"idata must have at least {MIN_CHAIN_DRAWS} draws in each chain.")
    values = {}
    for name, shape in target.shapes.items():
        given = posterior[name]
        if set(dims := target.reading.dims.get(name, ())) == set(given.dims[2:]):
            given = given.transpose("chain", "draw", *dims)
        if given.shape[2:] != shape:
            raise InputError(
                f"The draws of {name!r} have the shape {given.shape[2:]}, and the model's is {shape}."
            )
        values[name] = given.to_numpy().reshape(chains[0] * chains[1], *shape)
    recorded = groups["sample_stats"].to_dataset().data_vars if "sample_stats" in groups else {}
    statistics = {str(name): each.to_numpy() for name, each in recorded.items() if each.shape == chains}
    return values, {"diverging": np.zeros(chains, dtype=bool)} | statistics


def _relabelled(
    target: ModelDensity, idata: Any, rng: np.random.Generator
) -> tuple[ModelDensity, list[Mode], str]:
    values, statistics = _given_draws(target, idata)
    positions = target.position(values)
    density, gradient = target(positions)
    if outside := np.count_nonzero(~np.isfinite(density)):
        raise InputError(
            f"The model's density is not finite at {outside} of the draws. Are they this model's?"
        )
    # Under the posterior the gradient's mean is 0, unless a potential cuts the density off.
    allowed = (MAX_MEAN_GRADIENT + 4 / np.sqrt(len(gradient))) * gradient.std(axis=0)
    if not target.reading.doubt and (np.abs(gradient.mean(axis=0)) > allowed).any():
        raise InputError(
            "The draws lie to one side of this model's posterior. Have the model or its data changed since "
            "they were sampled, or did the chains stop too soon?"
        )
    target = _symmetric(target, positions[rng.choice(len(positions), CHECKED)], rng)
    positions = relabel(target, positions, positions[density.argmax()])
    diagnostics = diagnose(target.quantities(positions), statistics["diverging"], PYMC_ACCEPTANCE)
    mode = Mode(positions.reshape(*statistics["diverging"].shape, -1), statistics, diagnostics)
    return target, [mode], _unvisited(target, positions, rng)


def _stable_order(target: ModelDensity, leader: Mode) -> Array:
    """Return the order (1, K) of exchangeable components by the mean of their rows in the first column."""
    table = target.reading.table
    rows = np.flatnonzero(~np.isnan(table.values[:, 0]))
    share = target.memberships(target.central(leader.positions[0]), rows) * table.frequency[rows]
    return target.symmetry.order(share @ table.values[rows, 0] / (share.sum(axis=2) + 1e-300))


def _pivot(target: ModelDensity, modes: list[Mode], order: Array) -> Array | None:
    """Return memberships to match each draw's to, if modes or chains may number the same clusters otherwise.

    That happens where the variables cannot be permuted, as with the weights ``p`` and ``1 - p``. Memberships
    that were averaged over such numberings would say nothing of the clusters.
    """
    apart = len(modes) > 1 or getattr(modes[0].diagnostics, "r_hat", 0) > APART
    if not (apart and target.symmetry.kinds.any()):
        return None
    chain = modes[0].positions[0]
    positions = strided(chain, ALIGNING_DRAWS)
    return target.memberships(positions, np.arange(target.n_rows)).mean(axis=0)[order[0]]


def _estimate(target: ModelDensity, mode: Mode, probability: float, order: Array) -> Estimate:
    positions = mode.positions.reshape(-1, target.size)
    positions = target.permuted(positions, order.repeat(len(positions), axis=0))
    params = take(target.quantities(target.central(positions)), 0)
    posterior = Posterior(target.values(positions), mode.statistics, mode.mass)
    return Estimate(params, mode.diagnostics, posterior, probability=probability)


def from_pymc(
    model: "pm.Model",
    idata: Any = None,
    *,
    seed: Seed = None,
    progress: bool | None = None,
    cores: int | None = None,
    **options: Any,
) -> PyMCFit:
    """Fit a mixture that you wrote in PyMC, or take your own draws of it, and treat it as a clustering.

    It finds starts, samples by NUTS, relabels and diagnoses. Components are relabelled, and the evidence
    counts their K! orders, only as far as tests of the density show them to be exchangeable.

    Parameters
    ----------
    model
        A model with one observed `MvMixture` or `pm.Mixture`, or one from `Mixture.to_pymc`. Variables with
        the dim ``"component"`` are relabelled together.
    idata
        Draws of all its free variables, as `pm.sample` returns them. They are not changed.
    seed, progress, cores
        As for `Mixture.fit`.
    **options
        `chains`, `draws`, `tune` and `target_accept`, if there is no `idata`.

    Returns
    -------
    PyMCFit
        It has `labels` (n,), `membership` (n, K), `idata`, `diagnostics`, `summary`, `waic`, `loo`,
        `log_evidence` and `partition`, and goes into `compare` beside other fits of the same rows.

    Warns
    -----
    ConvergenceWarning
        If ``fit.diagnostics.ok`` is false.

    References
    ----------
    Stephens (2000), Dealing with label switching in mixture models, JRSS B 62, 795-809.
    """
    allowed = ("chains", "draws", "tune", "target_accept") if idata is None else ()
    if unknown := [name for name in options if name not in allowed]:
        hint = f"Its options are {', '.join(allowed)}." if allowed else "With idata, nothing is sampled."
        raise InputError(f"{unknown[0]} is not an option of from_pymc. {hint}")
    settings = NUTSOptions(**options)
    runtime = Runtime.of(seed, cores, progress)

    def work() -> PyMCFit:
        target = ModelDensity(read(model))
        if idata is None:
            target, modes, doubt = _sampled(target, settings, runtime)
        else:
            target, modes, doubt = _relabelled(target, idata, runtime.rng)
        order = _stable_order(target, modes[0])
        estimates = tuple(_estimate(target, *each, order) for each in zip(modes, probabilities(modes)))
        pivot = _pivot(target, modes, order)
        doubt = target.reading.doubt or doubt
        return PyMCFit(estimates=estimates, method="nuts", target=target, doubt=doubt, pivot=pivot)

    fit = runtime.run("Fitting", work)
    if not fit.diagnostics.ok:
        warnings.warn(str(fit.diagnostics), ConvergenceWarning, stacklevel=2)
    return fit
