"""One colour for each cluster, wherever it is shown."""

# Okabe and Ito's colours, and then Paul Tol's, which stay apart under every common colour blindness.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#44AA99", "#117733", "#AA4499"),
)
NOISE = "#999999"


def colour(cluster: int) -> str:
    """Return a cluster's colour by its column of `membership`, or -1 for noise and trimmed rows."""
    return NOISE if cluster < 0 else COLOURS[cluster % len(COLOURS)]
