"""Keeping BLAS threads out of the way."""

import functools
from contextlib import AbstractContextManager
from typing import Any

from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[Any]:
    """After a small product, idle BLAS threads spin on the cores that chains and workers need."""
    return _controller().limit(limits=1, user_api="blas")
