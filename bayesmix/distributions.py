"""PyMC distributions for your own models.

Each multivariate one is ``loc + skew * T + sqrt(W) * N(0, scale)``. Its parameters are `loc` (..., p),
`scale` (..., p, p), `skew` (..., p) and the shapes (...), and their leading axes broadcast.

Examples
--------
>>> import numpy as np, pymc as pm
>>> with pm.Model():
...     skew = pm.Normal("skew", shape=2)
...     y = MvSkewT("y", loc=0, scale=np.eye(2), skew=skew, df=4, observed=np.ones((5, 2)))
"""

from bayesmix.families import FAMILIES
from bayesmix.pymc.component import Component, ComponentRV
from bayesmix.pymc.gig import GeneralizedInverseGaussian

__all__ = [
    "GeneralizedInverseGaussian",
    "MvGeneralizedHyperbolic",
    "MvShiftedAsymmetricLaplace",
    "MvSkewNormal",
    "MvSkewT",
    "MvUnrestrictedSkewNormal",
    "MvUnrestrictedSkewT",
]


class MvSkewNormalRV(ComponentRV):
    family = FAMILIES["skew_normal"]


class MvSkewNormal(Component):
    """The restricted skew-normal: ``(loc, scale, skew)``."""

    rv_type = MvSkewNormalRV
    rv_op = MvSkewNormalRV.rv_op


class MvSkewTRV(ComponentRV):
    family = FAMILIES["skew_t"]


class MvSkewT(Component):
    """The restricted skew-t: ``(loc, scale, skew, df)``."""

    rv_type = MvSkewTRV
    rv_op = MvSkewTRV.rv_op


class MvUnrestrictedSkewNormalRV(ComponentRV):
    family = FAMILIES["unrestricted_skew_normal"]


class MvUnrestrictedSkewNormal(Component):
    """The unrestricted skew-normal: ``(loc, scale, skew)``."""

    rv_type = MvUnrestrictedSkewNormalRV
    rv_op = MvUnrestrictedSkewNormalRV.rv_op


class MvUnrestrictedSkewTRV(ComponentRV):
    family = FAMILIES["unrestricted_skew_t"]


class MvUnrestrictedSkewT(Component):
    """The unrestricted skew-t: ``(loc, scale, skew, df)``."""

    rv_type = MvUnrestrictedSkewTRV
    rv_op = MvUnrestrictedSkewTRV.rv_op


class MvShiftedAsymmetricLaplaceRV(ComponentRV):
    family = FAMILIES["sal"]


class MvShiftedAsymmetricLaplace(Component):
    """SAL: ``(loc, scale, skew)``. It is exact, so for p >= 2 its density is infinite at `loc`."""

    rv_type = MvShiftedAsymmetricLaplaceRV
    rv_op = MvShiftedAsymmetricLaplaceRV.rv_op


class MvGeneralizedHyperbolicRV(ComponentRV):
    family = FAMILIES["gh"]


class MvGeneralizedHyperbolic(Component):
    """The generalised hyperbolic: ``(loc, scale, skew, index, concentration)``."""

    rv_type = MvGeneralizedHyperbolicRV
    rv_op = MvGeneralizedHyperbolicRV.rv_op
