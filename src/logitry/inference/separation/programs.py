"""Linear programs that Ctrl-C can leave.

HiGHS never looks for a signal, and a large program takes it minutes. It does release the
interpreter lock, so such a program runs on a thread of its own, which the caller may abandon.
"""

from concurrent.futures import Future, wait
from functools import partial
from threading import Thread
from typing import Any

import scipy

from logitry.matrices import Array

# A program with fewer entries than this is over in a moment.
_SMALL = 10_000


def linear_program(costs: Array, A: Any, b: Array, **options: Any) -> Any:
    """Minimise `costs @ x` subject to `A @ x <= b`. The options and result are `linprog`'s."""
    solve = partial(scipy.optimize.linprog, costs, A, b, **options)
    if A.size < _SMALL:
        return solve()
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(solve())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=work, name="logitry-program", daemon=True).start()
    while not outcome.done():  # On Windows, a wait without a time limit ignores Ctrl-C.
        wait([outcome], timeout=0.1)
    return outcome.result()
