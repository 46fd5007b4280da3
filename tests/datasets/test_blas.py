"""However fits overlap, BLAS has one thread during each and every setting comes back after."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import permutations
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from logitry.datasets import ONE_THREAD
from logitry.datasets.blas import BlasLimit

pytestmark = pytest.mark.usefixtures("threaded_blas")


class Library:
    """A stand-in for a controller, with one setting or with one for each thread."""

    def __init__(self, per_thread):
        self._setting = threading.local() if per_thread else SimpleNamespace()

    def get_num_threads(self):
        return getattr(self._setting, "count", 8)

    def set_num_threads(self, count):
        self._setting.count = count


@pytest.fixture
def on():
    """Run a function on one of three threads, which stay alive."""
    with ExitStack() as stack:
        pools = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(3)]
        yield lambda thread, function, *values: pools[thread].submit(function, *values).result()


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


@pytest.mark.parametrize("own_counts", [(2, 3, 4), (1, 3, 1)])
def test_every_order_of_starts_and_ends(on, own_counts):
    for events in sorted(set(permutations([0, 0, 1, 1, 2, 2]))):
        shared, own = Library(per_thread=False), Library(per_thread=True)
        limit, running = BlasLimit([shared, own]), set()
        for thread, count in enumerate(own_counts):
            on(thread, own.set_num_threads, count)
        for thread in events:
            running ^= {thread}
            if thread in running:
                assert on(thread, limit.acquire) == own_counts[thread]
            else:
                on(thread, limit.release)
            assert shared.get_num_threads() == (1 if running else 8)
            wanted = [1 if k in running else count for k, count in enumerate(own_counts)]
            assert [on(k, own.get_num_threads) for k in range(3)] == wanted


@pytest.mark.parametrize("per_thread", [False, True])
def test_a_fit_within_a_fit(per_thread):
    limit = BlasLimit([library := Library(per_thread)])
    assert [limit.acquire(), limit.acquire()] == [8, 8]
    for count in (1, 8):
        limit.release()
        assert library.get_num_threads() == count


def test_a_forked_child_drops_the_holds_of_other_threads(on):
    limit = BlasLimit([library := Library(per_thread=False)])
    on(0, limit.acquire)
    limit.forget_other_threads()
    assert library.get_num_threads() == 8


def test_the_real_blas_when_the_first_fit_ends_first(on):
    before, fits = blas_threads(), [ONE_THREAD.claimed(), ONE_THREAD.claimed()]
    for thread, fit in enumerate(fits):
        on(thread, fit.__enter__)
    for thread, fit in enumerate(fits):
        assert set(on(thread, blas_threads)) == {1}
        on(thread, fit.__exit__, None, None, None)
    assert blas_threads() == before
    with threadpool_limits(1):  # No thread that fitted has kept control of the setting.
        assert set(blas_threads()) == {1}
