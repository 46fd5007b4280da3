"""A pass over a few partitions that does not wait for Dask's scheduler.

The scheduler batches its messages, so even an idle one holds each graph for several timer ticks.
With few partitions that rivals the pass itself. If they all lie ready in the workers' memory, there
is nothing to schedule, and one message to each worker will do.
"""

import asyncio
import pickle
from collections import defaultdict
from collections.abc import Callable
from typing import Any

Task = Callable[[int, Any], Any]


def ask_workers(client: Any, task: Task, items: dict[int, list[Any]]) -> list[Any] | None:
    """Return the task's result for each item, or None if the scheduler is needed after all.

    An item is a list of futures and whole numbers.
    """
    futures = {i: [p for p in parts if not isinstance(p, int)] for i, parts in items.items()}
    every = [future for own in futures.values() for future in own]
    if any(future.status != "finished" for future in every):
        return None
    holders, shares = client.who_has(every), defaultdict[str, dict[int, list[Any]]](dict)
    for index, own in futures.items():
        able = set.intersection(*(set(holders.get(future.key, ())) for future in own))
        if not able:
            return None
        least_busy = min(sorted(able), key=lambda address: len(shares.get(address, ())))
        shares[least_busy][index] = [getattr(part, "key", part) for part in items[index]]

    answers = client.run(_answer, task, shares, workers=list(shares), on_error="return")
    results: dict[int, Any] = {}
    for answer in answers.values():
        if not isinstance(answer, bytes):
            return None
        results |= pickle.loads(answer)
    return [results[index] for index in items]


async def _answer(task: Task, shares: dict[str, Any], dask_worker: Any) -> bytes | None:
    """Work in the worker's own pool of threads, unless some part has left its memory."""
    stored, own = getattr(dask_worker.data, "memory", dask_worker.data), shares[dask_worker.address]
    if not all(isinstance(key, int) or key in stored for keys in own.values() for key in keys):
        return None
    run = asyncio.get_running_loop().run_in_executor
    items = {i: [k if isinstance(k, int) else stored[k] for k in keys] for i, keys in own.items()}
    running = [run(dask_worker.executor, task, index, item) for index, item in items.items()]
    results = await asyncio.gather(*running)
    return pickle.dumps(dict(zip(items, results, strict=True)))
