import threading

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from latentia.numerics import threads


def blas_threads(*_):
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_workers_have_one_blas_thread_and_the_callers_are_restored(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 2)
    threads._controller.cache_clear()
    with threadpool_limits(2):
        assert list(threads.in_threads(blas_threads, range(3))) == [{1}] * 3
        assert blas_threads() == {2}


def test_workers_start_no_more_threads_and_keep_numpys_error_state():
    def work(_):
        inner = set(threads.in_threads(lambda _: threading.get_ident(), range(4)))
        return inner == {threading.get_ident()}, np.geterr()["over"]

    with np.errstate(over="ignore"):
        assert list(threads.in_threads(work, range(3))) == [(True, "ignore")] * 3
