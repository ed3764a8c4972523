"""Sharing a lattice's points among the lanes, for a block that has few rows.

Rows with many censored cells seldom share a pattern, so most of such a block's lanes repeat its last row.
With m rows, lane l works for row ``l % m``, and the lanes of one row take different points.
"""

from bayesmix._backend.lanes import WIDTH, Pointer, after, floats_in
from bayesmix.kernels.compiler import helper


@helper
def distinct_rows(values: Pointer, count: int) -> int:
    """Return the least power of 2 from whose last lane on all of these lanes are constant."""
    rows = 1
    for i in range(count):
        lanes = floats_in(after(values, i))
        for lane in range(rows - 1, WIDTH - 1):
            while lane >= rows - 1 and lanes[lane] != lanes[WIDTH - 1]:
                rows *= 2
    return rows


@helper
def share_out(values: Pointer, count: int, rows: int) -> None:
    for i in range(count):
        lanes = floats_in(after(values, i))
        for lane in range(rows, WIDTH):
            lanes[lane] = lanes[lane - rows]


@helper
def combine(values: Pointer, count: int, rows: int, by_maximum: bool) -> None:
    """Give each of a row's lanes their sum, or else their maximum."""
    for i in range(count):
        lanes = floats_in(after(values, i))
        for lane in range(WIDTH - 1, rows - 1, -1):
            other = lanes[lane - rows]
            lanes[lane - rows] = max(other, lanes[lane]) if by_maximum else other + lanes[lane]
    share_out(values, count, rows)


@helper
def take_back(values: Pointer, count: int, rows: int) -> None:
    """Undo `share_out`."""
    for i in range(count):
        lanes = floats_in(after(values, i))
        for lane in range(rows, WIDTH):
            lanes[lane] = lanes[rows - 1]
