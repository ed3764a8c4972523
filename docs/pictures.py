"""Draw the pictures of the README and the manual."""

from pathlib import Path

import bayesmix as bm

IMAGES = Path(__file__).parent / "images"

eruptions = bm.select(bm.datasets.load("faithful"), seed=1).best
bm.plot_clusters(eruptions).figure.savefig(IMAGES / "faithful.png", dpi=110)
cells = bm.Mixture("t", 12).fit(bm.datasets.load("gvhd_positive"), method="em", seed=1)
bm.plot_profiles(cells).figure.savefig(IMAGES / "profiles.png", dpi=100)
