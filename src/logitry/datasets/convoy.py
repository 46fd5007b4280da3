"""Several fits over the same stored rows, which share each pass.

Reading a block from disk, or a round of a cluster's scheduler, costs more than the sums that one
fit wants of it. So each fit runs on a thread of its own and only asks for its passes. Once all have
asked, the calling thread makes one pass for them all. No result depends on the company.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import numpy as np

from logitry.datasets.dataset import Dataset
from logitry.datasets.stored import Chain, StoredDataset

Result = TypeVar("Result")


class _Request(NamedTuple):
    function: Callable[[Any], Any]
    block: int | None  # None asks for a whole pass.
    answer: Future[Any]


class _Asking:
    """A store that hands its work to the convoy. None in the queue says that a fit has ended."""

    def __init__(self) -> None:
        self.queue: SimpleQueue[_Request | None] = SimpleQueue()

    def apply(self, function: Callable[[Any], Result], index: int | None) -> Result:
        answer: Future[Result] = Future()
        self.queue.put(_Request(partial(_under, np.geterr(), function), index, answer))
        return answer.result()

    def reduce(self, function: Callable[[Any], Result]) -> Result:
        return self.apply(function, None)


def in_convoy(dataset: StoredDataset, fits: Sequence[Callable[[Dataset], Result]]) -> list[Result]:
    asking, running, waiting = _Asking(), len(fits), list[_Request]()
    shared = StoredDataset(
        store=asking,
        chain=Chain(),
        sizes=dataset.sizes,
        n_classes=dataset.n_classes,
        resources=dataset.resources,
        sample_cells=dataset.sample_cells // len(fits),
    )
    with ThreadPoolExecutor(len(fits), "logitry-fit") as pool:
        results = [pool.submit(copy_context().run, fit, shared) for fit in fits]
        for result in results:
            result.add_done_callback(lambda _: asking.queue.put(None))
        try:
            while running:
                if (request := asking.queue.get()) is None:
                    running -= 1
                else:
                    waiting.append(request)
                if request and request.block is not None:
                    found = dataset.store.apply(dataset.chain.then(request.function), request.block)
                    waiting.pop().answer.set_result(found)
                elif waiting and len(waiting) == running:
                    sums = dataset.reduce(partial(_each, [each.function for each in waiting]))
                    for found in reversed(sums):
                        waiting.pop().answer.set_result(found)
        finally:  # After an error or Ctrl-C, each fit ends at its next pass.
            while not all(result.done() for result in results):
                if request := waiting.pop() if waiting else asking.queue.get():
                    request.answer.set_exception(CancelledError())
    return [result.result() for result in results]


def _each(functions: list[Callable[[Any], Any]], block: Any) -> tuple[Any, ...]:
    return tuple(function(block) for function in functions)


def _under(on_errors: Any, function: Callable[[Any], Result], block: Any) -> Result:
    with np.errstate(**on_errors):
        return function(block)
