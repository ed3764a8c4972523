"""The families of components, one file each. A `Family` that a module here defines is found by itself."""

import pkgutil
from importlib import import_module

from bayesmix.errors import InputError
from bayesmix.families.base import Family

NEEDING_SCIPY = "conditional", "truncated_normal"  # they define no family, and are slow to import


def _defined_here() -> dict[str, Family]:
    names = (module.name for module in pkgutil.iter_modules(__path__) if module.name not in NEEDING_SCIPY)
    modules = (import_module(f"{__name__}.{name}") for name in names)
    found = {
        each.name: each for module in modules for each in vars(module).values() if isinstance(each, Family)
    }
    return dict(sorted(found.items()))


FAMILIES = _defined_here()


def find_family(name: str) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"There is no family {name!r}. Choose from {', '.join(FAMILIES)}.")
    return FAMILIES[name]


def is_within(name: str, wider: str) -> bool:
    """Tell whether a family is the wider one, a special case of it, or a limit."""
    return name == wider or any(is_within(name, inner) for inner in FAMILIES[wider].contains)
