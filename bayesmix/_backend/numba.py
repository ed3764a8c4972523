"""Compile once, cache on disk, and call from other compiled code without compiling again.

Numba copies a callee into each caller and optimises it there anew, and its cache misses edits to
a callee in another file. A `Routine` has neither fault: callers reach it through a symbol, and its
cache is keyed on all the source that it may contain.
"""

import pkgutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, cast

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils, event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from bayesmix._utils import interrupts, progress

OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _StopWhenInterrupted(event.Listener):
    """Between two of the compiler's passes, it is safe to give up."""

    def on_start(self, _: Any) -> None:
        interrupts.check()

    def on_end(self, _: Any) -> None:
        pass


class _Cache(FunctionCache):
    """Numba's cache, in its usual folder, with our own name and our own test of freshness."""

    def __init__(self, name: str, stamp: str) -> None:
        super().__init__(call_pointer)  # Numba picks the folder by a function's file
        self._cache_file = IndexDataCacheFile(self._cache_path, self._impl.get_filename_base(name, ""), stamp)
        self._impl.reduce = self._reduce

    @staticmethod
    def _reduce(result: Any) -> tuple[Any, ...]:
        """The last two fields are what to run before loading, and modules to import, which none needs."""
        symbols = [
            function.name for function in result.library._final_module.functions if function.is_declaration
        ]
        links = [partial(_link, name) for name in symbols if name.startswith("bayesmix.")]
        return (*result._reduce()[:-2], links, [])


def stored[T](name: str, stamp: str, make: Callable[[], T]) -> T:
    """Return plain data from the cache of machine code, or else make them and keep them there."""
    with suppress(Exception):  # as for a `Routine`
        if (found := _Cache(name, stamp)._cache_file.load(name)) is not None:
            return cast(T, found)
    made = make()
    with suppress(OSError, RuntimeError):
        store = _Cache(name, stamp)
        store.flush()
        store._cache_file.save(name, made)
    return made


def call_pointer(context: Any, builder: Any, pointer: Any, signature: Any, arguments: Iterable[Any]) -> Any:
    """Emit a call in Numba's own convention; an exception passes on to the caller."""
    convention = context.call_conv
    function_type = convention.get_function_type(signature.return_type, signature.args)
    function = builder.bitcast(pointer, function_type.as_pointer())
    status, result = convention.call_function(
        builder, function, signature.return_type, signature.args, list(arguments)
    )
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


def _cast(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    """Convert a value as Numba would. It has no rule for named tuples, which go field by field."""
    if given == wanted or not isinstance(wanted, types.BaseNamedTuple):
        return context.cast(builder, value, given, wanted)
    fields = zip(cgutils.unpack_tuple(builder, value), given, wanted, strict=True)
    return context.make_tuple(builder, wanted, [context.cast(builder, *field) for field in fields])


def caller(signature: Any) -> Any:
    """``call(address, (arguments))`` for compiled code: calls any routine that has this signature."""

    @intrinsic
    def call(_: Any, address: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, values[1]), arguments, signature.args, strict=True)
            converted = [_cast(context, builder, *argument) for argument in given]
            pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
            return call_pointer(context, builder, pointer, signature, converted)

        return signature.return_type(types.intp, arguments), emit

    return call


@intrinsic
def release(_: Any, owner: Any) -> Any:
    """Give up an array's memory, by the first word of the array as Numba lays it out."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        context.nrt.decref(builder, types.MemInfoPointer(types.voidptr), pointer)
        return context.get_dummy_value()

    return types.none(types.intp), emit


class Routine:
    """A function with one signature, compiled or loaded on first use. It releases the GIL.

    Cached code is used only if it has the same `stamp`. Without one, nothing is cached.
    """

    def __init__(self, name: str, signature: Any, build: Callable[[], Any], stamp: str | None) -> None:
        self.name = name
        self.signature = signature
        self._build = build
        self._stamp = stamp

    @cached_property
    @interrupts.interruptible
    def _compiled(self) -> Any:
        """The cache only saves time, so one that is damaged, full or read-only is passed over."""
        with global_compiler_lock:
            if self._stamp is None:
                return self._compile()
            with suppress(Exception):  # unpickling has many ways to fail
                cached = _Cache(self.name, self._stamp).load_overload(
                    self.signature, cpu_target.target_context
                )
                if cached is not None:
                    return cached
            result = self._compile()
            with suppress(OSError, RuntimeError):  # the second is Numba's for "no folder is writable"
                store = _Cache(self.name, self._stamp)
                store.flush()  # saving would read a damaged index
                store.save_overload(self.signature, result)
            return result

    @progress.doing("Compiling, which is done only once")
    def _compile(self) -> Any:
        from_c = any(isinstance(kind, types.CPointer) for kind in self.signature.args)
        options = OPTIONS | {"nogil": True, "no_cpython_wrapper": from_c, "no_cfunc_wrapper": not from_c}
        with event.install_listener("numba:run_pass", _StopWhenInterrupted()):
            dispatcher = numba.njit(self.signature, **options)(self._build())
        return dispatcher.overloads[self.signature.args]

    @cached_property
    def address(self) -> int:
        """Where the machine code is. Reading this also makes `by_name` work in this process."""
        address = self._compiled.library.get_pointer_to_function(self._compiled.fndesc.llvm_func_name)
        binding.add_symbol(self.name, address)
        return int(address)

    @property
    def c_address(self) -> int:
        """The same for callers in C or Rust, of a routine that takes pointers."""
        return int(
            self._compiled.library.get_pointer_to_function(self._compiled.fndesc.llvm_cfunc_wrapper_name)
        )

    @cached_property
    def by_name(self) -> Any:
        """``by_name()`` gives compiled code the address, in a way that survives in a cache."""

        @intrinsic
        def by_name(context: Any) -> Any:
            _ = self.address  # which registers the symbol

            def emit(context: Any, builder: Any, *_: Any) -> Any:
                function_type = context.call_conv.get_function_type(types.none, ())
                symbol = cgutils.get_or_insert_function(builder.module, function_type, self.name)
                return builder.ptrtoint(symbol, cgutils.intp_t)

            return types.intp(), emit

        return by_name

    @cached_property
    def _arrays(self) -> list[tuple[int, int, np.dtype, bool]]:
        kinds = (
            (slot, kind) for slot, kind in enumerate(self.signature.args) if isinstance(kind, types.Array)
        )
        return [(slot, kind.ndim, np.dtype(kind.dtype.name), kind.layout == "A") for slot, kind in kinds]

    def __call__(self, *arguments: Any) -> Any:
        # This skips Numba's dispatch, so nothing converts an array of the wrong type or rank.
        for slot, ndim, dtype, any_layout in self._arrays:
            given = arguments[slot]
            assert given.ndim == ndim and given.dtype == dtype and (any_layout or given.flags.c_contiguous), (
                self.name
            )
        interrupts.check()
        try:
            return self._compiled.entry_point(*arguments)
        except SystemError as error:
            # Numba runs Python code to hand back an array, and wraps a Ctrl-C that arrives then.
            cause = error.__cause__
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self.name,)


def _find(name: str) -> Routine:
    return cast(Routine, pkgutil.resolve_name(name))


def _link(name: str) -> int:
    return _find(name).address
