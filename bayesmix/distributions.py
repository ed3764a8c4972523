"""PyMC distributions for your own models.

Every family has one, and `MvMixture` is a whole mixture. A component is
``loc + skew * T + sqrt(W) * N(0, scale)``. Its parameters are `loc` (..., p), `scale` (..., p, p),
`skew` (..., p) and the shapes (...), and their leading axes broadcast.

Examples
--------
>>> import numpy as np, pymc as pm
>>> with pm.Model():
...     skew = pm.Normal("skew", shape=2)
...     y = MvSkewT("y", loc=0, scale=np.eye(2), skew=skew, df=4, observed=np.ones((5, 2)))
"""

from bayesmix.families import FAMILIES
from bayesmix.pymc.component import component_distribution
from bayesmix.pymc.gig import GeneralizedInverseGaussian
from bayesmix.pymc.mixture import MvMixture

_SPELT_OUT = {
    "t": "student_t",
    "sal": "shifted_asymmetric_laplace",
    "gh": "generalized_hyperbolic",
    "gh_skew_t": "generalized_hyperbolic_skew_t",
    "nig": "normal_inverse_gaussian",
}
_NAMES = {name: "Mv" + _SPELT_OUT.get(name, name).title().replace("_", "") for name in FAMILIES}
globals().update({title: component_distribution(FAMILIES[name], title) for name, title in _NAMES.items()})

__all__ = ["GeneralizedInverseGaussian", "MvMixture"]
__all__ += _NAMES.values()
