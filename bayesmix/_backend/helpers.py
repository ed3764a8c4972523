"""Numba functions that only compiled code calls, and that are optimised once, as part of their `Routine`.

Numba optimises each function and makes machine code of it, and does both again in each caller, at every depth
of calls. It also compiles a function anew for each constant that is passed to it. Helpers are spared both.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from bayesmix._backend.numba import OPTIONS


class _LinkedOnly(JITCodeLibrary):
    """Code that never runs by itself. Numba asks a library's `codegen` only to `set_env` of running code."""

    @property
    def codegen(self) -> _LinkedOnly:
        return self

    def set_env(self, *_: Any) -> None:
        pass

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, _: str) -> int:
        self._ensure_finalized()
        return 0


class _Pipeline(Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        super().__init__(typing, target, _LinkedOnly(target.codegen(), "helper"), *rest)


class _Helper(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return super().get_call_template([types.unliteral(kind) for kind in arguments], keywords)


def linked_only(function: Callable[..., Any], inline: bool) -> Any:
    options = OPTIONS | {"nopython": True, "no_cpython_wrapper": True, "forceinline": inline}
    return _Helper(function, targetoptions=options, pipeline_class=_Pipeline)
