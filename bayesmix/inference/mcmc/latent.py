"""NUTS on the model that has W and U among its variables."""

from dataclasses import replace

import numpy as np

from bayesmix._utils.arrays import Array
from bayesmix.inference.mcmc.nuts import LARGEST_DENSE, sample_alone
from bayesmix.inference.mcmc.warm_up import dispersed
from bayesmix.inference.mixture_density import MixtureDensity
from bayesmix.inference.modes.peaks import laplace_law
from bayesmix.inference.options import NUTSOptions
from bayesmix.inference.runtime import Runtime
from bayesmix.model.simulation import latent_starts
from bayesmix.posterior.gaussian import Gaussian
from bayesmix.posterior.modes import Mode


def sample_with_latents(
    target: MixtureDensity, peak: Array, options: NUTSOptions, runtime: Runtime
) -> tuple[MixtureDensity, Mode]:
    """Start about a peak of the usual posterior, with exact draws of W and U. The joint density is first."""
    law = laplace_law(target, peak) if target.size <= LARGEST_DENSE else Gaussian(peak, None)
    points = np.vstack([peak, dispersed(target, law, options.chains, runtime.rng)])
    joint = MixtureDensity(replace(target.problem, latent=True))
    latents = latent_starts(target.problem, target.params(points), runtime.rng)
    points = joint.position(target.values(points) | latents)
    return joint, sample_alone(joint, Gaussian(points[0], None), points[1:], options, runtime)
