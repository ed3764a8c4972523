"""A cytometer's events, from a file of the Flow Cytometry Standard, versions 2.0 to 3.2."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from bayesmix._utils.arrays import Array
from bayesmix.errors import InputError
from bayesmix.io.cells import Cells

CLOCK = re.compile(r"(?i)\btime\b|^hdr-|event.?(count|num|id|#)")


def _keywords(contents: bytes) -> dict[str, str]:
    """Parse TEXT. Two delimiters in a row escape one, but old instruments write an empty value so too."""
    text = contents[int(contents[10:18]) : int(contents[18:26]) + 1].decode(errors="replace")
    fields = text[1:].split(text[0])
    keywords: dict[str, str] = {}
    key = ""
    for name, value in zip(fields[::2], fields[1::2]):
        key = name.upper() or key
        keywords[key] = value if name else keywords[key] + text[0] + value
    return {key: value.strip() for key, value in keywords.items()}


def _events(contents: bytes, keywords: dict[str, str]) -> Array:
    """Decode DATA as (events, channels)."""
    channels = [f"$P{number + 1}" for number in range(int(keywords["$PAR"]))]
    edges = np.cumsum([0, *(int(keywords[f"{channel}B"]) // 8 for channel in channels)])
    size = int(keywords["$TOT"]) * edges[-1]
    # Instruments get either pair of offsets wrong, and many put the end one byte too far.
    spans = (contents[26:34], contents[34:42]), (keywords.get("$BEGINDATA"), keywords.get("$ENDDATA"))
    starts = [
        int(first) for first, last in spans if first and last and int(last) - int(first) in (size - 1, size)
    ]
    order = keywords["$BYTEORD"].replace(" ", "").split(",")
    if not starts or keywords.get("$MODE", "L") != "L" or order not in (sorted(order), sorted(order)[::-1]):
        raise ValueError("its DATA segment is not the list of events that its keywords describe")
    raw = np.frombuffer(contents, np.uint8, size, starts[0]).reshape(-1, edges[-1])
    events = np.empty((len(raw), len(channels)))
    for j, channel in enumerate(channels):
        little = raw[:, edges[j] : edges[j + 1]][:, :: 1 if order[0] == "1" else -1]
        kind = keywords.get(f"{channel}DATATYPE", keywords["$DATATYPE"]).upper()
        if kind == "I":  # bits above the channel's range are flags
            whole = little @ 256 ** np.arange(little.shape[1], dtype=np.uint64)
            events[:, j] = whole % 2.0 ** np.ceil(np.log2(float(keywords[f"{channel}R"])))
        else:
            events[:, j] = little.copy().view({"F": "<f4", "D": "<f8"}[kind])[:, 0]
    return events


def _compensate(events: Array, keywords: dict[str, str], detectors: list[str]) -> None:
    """Undo the spillover in place. It adds light, so its channels are first put on their linear scales."""
    stated = next(filter(None, map(keywords.get, ("$SPILLOVER", "SPILL", "SPILLOVER", "$SPILL"))), None)
    if not stated:
        raise InputError("The file has no spillover matrix, so it cannot be compensated.")
    count, *entries = map(str.strip, stated.split(","))
    chosen = [detectors.index(name) for name in entries[: int(count)]]
    for j in chosen:
        decades, offset = map(float, keywords.get(f"$P{j + 1}E", "0,0").split(","))
        if decades:
            events[:, j] = (offset or 1) * 10 ** (decades * events[:, j] / float(keywords[f"$P{j + 1}R"]))
        else:
            events[:, j] /= float(keywords.get(f"$P{j + 1}G") or 1)
    spillover = np.array(entries[len(chosen) :], dtype=float).reshape(len(chosen), len(chosen))
    events[:, chosen] = np.linalg.solve(spillover.T, events[:, chosen].T).T


def read_fcs(contents: bytes, wanted: Collection[str], compensate: bool) -> Cells:
    """Name each channel by its detector if that is `wanted`, and else by its marker, if it has its own."""
    keywords = _keywords(contents)
    events = _events(contents, keywords)
    detectors = [keywords[f"$P{j + 1}N"] for j in range(events.shape[1])]
    markers = [keywords.get(f"$P{j + 1}S") or detector for j, detector in enumerate(detectors)]
    if compensate:
        _compensate(events, keywords, detectors)
    names = []
    unwanted = {}
    for detector, marker, column in zip(detectors, markers, events.T):
        own = markers.count(marker) == 1 and marker not in detectors
        names.append(marker if own and detector not in wanted else detector)
        steps = np.diff(column)
        if not steps.any():
            unwanted[names[-1]] = "constant"
        elif CLOCK.search(detector) or CLOCK.search(marker) or (len(steps) > 50 and (steps >= 0).all()):
            unwanted[names[-1]] = "a clock or counter"
    frame = pd.DataFrame(events, pd.RangeIndex(1, len(events) + 1, name="event"), names)
    notes = ["Only the first of the file's data sets is read."] if int(keywords.get("$NEXTDATA") or 0) else []
    return Cells(frame, frame, notes, unwanted)
