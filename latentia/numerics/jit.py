"""Compiling with numba, and keeping the machine code on disk.

numba's own cache misses an edit to a function that is called from another file. Ours is keyed
on the source of every module that holds compiled code.
"""

import contextlib
import functools
import hashlib
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, ccallback, codegen, compiler, runtime, serialize

_MARKERS = (b"numerics.jit", b"KernelOp")


@functools.cache
def source_hash() -> str:
    """A fingerprint of all compiled code in the package."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    compiled = (source for source in sources if any(mark in source for mark in _MARKERS))
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:16]


class _Locator(caching.UserWideCacheLocator):
    def __init__(self, py_func: Callable[..., Any], py_file: str) -> None:
        pass

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "_Locator":
        return cls(py_func, py_file)

    def get_cache_path(self) -> str:
        root = os.environ.get("LATENTIA_CACHE_DIR") or platformdirs.user_cache_dir("latentia")
        return os.path.join(root, source_hash())

    def get_source_stamp(self) -> str:
        return source_hash()

    def get_disambiguator(self) -> str:
        return numba.__version__


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _Files:
    """One file for each compilation, named by its key and headed by its checksum.

    numba's own are numbered through an index, so two processes can give one number to different
    code, and it would run code that the disk has damaged.
    """

    def __init__(self, stem: str) -> None:
        self.stem = stem

    def _path(self, key: Any) -> Path:
        return Path(f"{self.stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.code")

    def load(self, key: Any) -> Any:
        content = self._path(key).read_bytes()
        is_whole = hashlib.sha256(content[32:]).digest() == content[:32]
        return pickle.loads(content[32:]) if is_whole else None

    def save(self, key: Any, data: Any) -> None:
        # A file that is half written, or written by two at once, only fails its checksum.
        content = serialize.dumps(data)
        self._path(key).write_bytes(hashlib.sha256(content).digest() + content)


class DiskCache(caching.FunctionCache):
    """The machine code of one function. A damaged or read-only cache costs only time."""

    _impl_class = _Storage

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(os.path.join(self.cache_path, self._impl.filename_base))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with contextlib.suppress(OSError):
            # numba would first import its whole compiler, for a third of a second.
            runtime.rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


class _PrivateLibrary(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"


class _SourceLibrary(codegen.JITCodeLibrary):
    """Its functions are copied into their callers, which optimise them and emit their code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class SelfContained(compiler.Compiler):
    """Machine code that calls its own copy of each helper.

    Otherwise all share the first copy loaded. Copies add up in different orders, so last digits,
    and with them a seed's draws, would depend on what a process had run before.
    """

    library_type: type = _PrivateLibrary

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        library = self.library_type(target.codegen(), "latentia")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)


class ForCallers(SelfContained):
    library_type = _SourceLibrary


# Fused multiply-adds only: the special functions rely on the order of their additions.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(
        nogil=True, no_cfunc_wrapper=True, pipeline_class=SelfContained, **_OPTIONS
    )(function)
    compiled._cache = DiskCache(function)
    return compiled


def callback(signature: Any) -> Callable[[Any], Callable[[], Any]]:
    """A C function. Calling the result compiles or loads it, and gives numba's `CFunc`."""

    def compiled(function: Callable[..., Any]) -> Any:
        forms = signature.args, signature.return_type
        native = ccallback.CFunc(function, forms, {}, dict(_OPTIONS), SelfContained)
        native._cache = DiskCache(function)
        native.compile()
        return native

    return lambda function: functools.cache(functools.partial(compiled, function))


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only kernels call, and that allocates nothing."""
    flags = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(pipeline_class=ForCallers, **flags | _OPTIONS | options)(function)


def scalar(function: Callable[..., Any]) -> Any:
    """A helper that is compiled into its callers' loops, so that those vectorise."""
    return helper(function, forceinline=True)


def reduction(function: Callable[..., Any]) -> Any:
    """A helper whose sums may be reordered, so that they vectorise."""
    return helper(function, fastmath={"contract", "reassoc"})
