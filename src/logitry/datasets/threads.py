"""Our own threads, one block of rows on each, with BLAS held to one so the two do not multiply."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Within a task: set once nobody waits for its result, as after Ctrl-C.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@cache
def blas_limit() -> Any:
    from logitry.datasets.blas import limit  # It loads SciPy, which a reader need not wait for.

    return limit


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "logitry", initializer=blas_limit().hold_for_good)


def n_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Yield results in the order of the items, holding only a few of either at a time."""
    if (outer := _abandoned.get()) and outer.is_set():
        raise CancelledError  # A task may be a whole fit, and this ends it at its next pass.
    # A task that waited for tasks of its own could starve the pool.
    if outer or threads == 1 or (isinstance(items, list) and len(items) == 1):
        return (function(item) for item in items)  # `map` would take StopIteration for the end.
    return _in_parallel(function, items, threads)


def _in_parallel(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """The calling thread works too, so short passes never wait for a sleeping thread to wake."""
    abandoned = threading.Event()

    def run_alone(item: Item) -> Result:
        _abandoned.set(abandoned)
        return function(item)

    def oldest_result() -> Result:
        for place, (future, task) in enumerate(list(pending)):
            if not (pending[0][0].done() or future.done()) and future.cancel():
                taken: Future[Result] = Future()
                taken.set_result(task())
                pending[place] = taken, task
        return pending.popleft()[0].result()

    pending: deque[tuple[Future[Result], Callable[[], Result]]] = deque()
    try:
        for item in items:
            task = partial(copy_context().run, run_alone, item)
            pending.append((_pool(threads - 1).submit(task), task))
            if len(pending) >= 2 * threads:
                yield oldest_result()
        while pending:
            yield oldest_result()
    finally:
        abandoned.set()
        wait([future for future, _ in pending if not future.cancel()])
