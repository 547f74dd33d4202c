"""Using every core, and keeping BLAS threads out of the way."""

import contextlib
import contextvars
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)
_caps: list[int] = []
_is_worker = contextvars.ContextVar("is_worker", default=False)


def cores() -> int:
    return min([getattr(os, "process_cpu_count", os.cpu_count)() or 1, *_caps])


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """For a worker whose neighbours have the other cores."""
    _caps.append(1)
    try:
        with _controller().limit(limits=1):
            yield
    finally:
        _caps.pop()


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The results in order. After Ctrl-C, or an error, the remaining items are dropped."""
    if cores() == 1 or _is_worker.get() or len(items := list(items)) == 1:
        yield from map(function, items)
        return
    # NumPy keeps the caller's `errstate` in the context, which threads do not inherit.
    pool, context = ThreadPoolExecutor(cores()), contextvars.copy_context()
    context.run(_is_worker.set, True)
    with one_blas_thread():
        try:
            yield from pool.map(lambda item: context.copy().run(function, item), items)
        finally:
            pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """After a small product, idle BLAS threads spin on the cores that chains and workers need."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
