"""Digests of source code, which tell whether cached machine code is still that of the source."""

import hashlib
import re
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# Parsing every module would add a tenth of a second to each process.
IMPORT = re.compile(rb"^\s*from bayesmix([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
DISCOVERY = re.compile(rb"iter_modules\(__path__\)")


@cache
def _source(path: Path) -> bytes:
    return path.read_bytes()


@cache
def _imports(path: Path) -> frozenset[Path]:
    """Find the package's files that this one takes names from. A package may import all of its folder."""
    found = set(path.parent.glob("*.py")) if DISCOVERY.search(_source(path)) else set()
    for module, names in IMPORT.findall(_source(path)):
        base = PACKAGE.joinpath(*module.decode().split("."))
        if not base.is_dir():
            found.add(base.with_suffix(".py"))
            continue
        for name in re.findall(r"\w+", names.decode()):
            submodule = base / f"{name}.py"
            found.add(submodule if submodule.exists() else base / "__init__.py")
    return frozenset(found)


def dependencies(*paths: Path) -> set[Path]:
    """Return these files, and all the package's files that they import, however indirectly."""
    found = set(paths)
    waiting = list(paths)
    while waiting:
        new = _imports(waiting.pop()) - found
        found |= new
        waiting.extend(new)
    return found


@cache
def fingerprint(*paths: Path) -> str:
    """Return a digest of these files and their `dependencies`."""
    return hashlib.sha256(b"".join(map(_source, sorted(dependencies(*paths))))).hexdigest()
