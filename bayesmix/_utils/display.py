"""How names, models and fits are shown, in messages and in notebooks. All that it is given stays text."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

CELL = "padding:2px 10px;white-space:nowrap;text-align:{}"


def _row(head: object, cells: Iterable[object]) -> str:
    parts = "".join(f'<td style="{CELL.format("right")}">{escape(str(cell))}</td>' for cell in cells)
    return f'<tr><th style="{CELL.format("left")};font-weight:normal">{escape(str(head))}</th>{parts}</tr>'


def _heading(name: object, colour: str | None) -> str:
    dot = f'<span style="color:{colour}">&#9679;</span> ' if colour else ""
    return f'<th style="{CELL.format("right")}">{dot}{escape(str(name))}</th>'


def card(
    title: str,
    cells: pd.DataFrame,
    notes: Sequence[str] = (),
    verdict: tuple[bool, str, str] | None = None,
    colours: Sequence[str] = (),
) -> str:
    """Write a table as HTML. `verdict` is whether all is well, what that means, and details.

    `colours` mark the columns.
    """
    headings = "".join(_heading(*pair) for pair in zip_longest(cells.columns, colours[: cells.shape[1]]))
    body = "".join(_row(head, row) for head, *row in cells.itertuples())
    parts = [
        f'<div style="font-weight:bold">{escape(title)}</div>',
        '<div style="overflow-x:auto"><table style="margin:6px 0">',
        f"<thead><tr><th></th>{headings}</tr></thead><tbody>{body}</tbody></table></div>",
        *(f'<div style="font-size:90%;opacity:0.8">{escape(note)}</div>' for note in notes),
    ]
    if verdict:
        good, plain, details = verdict
        style = f"margin-top:6px;padding:2px 8px;border-left:4px solid {'#009E73' if good else '#D55E00'}"
        parts.append(f'<div style="{style}"><b>{escape(plain)}</b> {escape(details)}</div>')
    # Without these classes, a notebook would set a name between dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Description(NamedTuple):
    """A fit in words and cells, to be set as text or as HTML."""

    title: str
    cells: pd.DataFrame
    notes: list[str]
    verdict: str

    def __str__(self) -> str:
        return "\n".join(
            [self.title, "", self.cells.to_string(line_width=110), "", *self.notes, self.verdict]
        )


def quote(names: Any, most: int = 8) -> str:
    names = [repr(name.item() if isinstance(name, np.generic) else name) for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def first_row(index: pd.Index, chosen: Any) -> str:
    """Name the first of some rows, given by a mask or by position. A file's rows go by their lines."""
    return f"{index.name or 'row'} {quote(index[np.asarray(chosen)][:1])}"
