"""Hold BLAS to one thread while fits run, and give every thread its setting back afterwards.

Some libraries have one setting for the process, which the last fit to end restores. Others, such as
MKL and OpenBLAS on OpenMP, have one for each thread, which only that thread can restore.
"""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import scipy.linalg  # noqa: F401  (SciPy has its own BLAS, which must be loaded to be found.)
from threadpoolctl import ThreadpoolController


class _Library:
    def __init__(self, controller: Any) -> None:
        self.get = controller.get_num_threads
        # From threadpoolctl 3.8, OpenBLAS's public setter makes the first thread to call it the
        # controlling one, and ignores the others. But the last fit to end may be on any thread.
        self.set = getattr(controller, "_real_set_num_threads", controller.set_num_threads)
        self.is_shared: bool | None = None

    def lower(self) -> None:
        """Go from several threads to one. The first time, see whether another thread can do so."""
        if self.is_shared is None:
            other = threading.Thread(target=self.set, args=(1,))
            with suppress(RuntimeError):  # No thread can start while Python shuts down.
                other.start()
                other.join()
            self.is_shared = self.get() == 1
        self.set(1)


class _Hold:
    """How many fits hold some libraries down, and the settings to restore when none does."""

    def __init__(self) -> None:
        self.holders = 0
        self.counts: dict[_Library, int] = {}

    def release(self) -> None:
        self.holders = max(self.holders - 1, 0)
        while self.counts and not self.holders:
            library, count = self.counts.popitem()
            library.set(count)


class _ThreadHold(_Hold, threading.local):
    """A hold of which each thread has its own."""


class BlasLimit:
    def __init__(self, controllers: Iterable[Any]) -> None:
        self._libraries = [_Library(each) for each in controllers if each.get_num_threads()]
        self._lock, self._shared, self._own = threading.Lock(), _Hold(), _ThreadHold()

    def acquire(self) -> int | None:
        """Return the number of threads that BLAS was allowed before, if any library says."""
        with self._lock:
            allowed = [self._hold(library) for library in self._libraries]
            self._shared.holders += 1
            self._own.holders += 1
        return min(allowed, default=None)

    def release(self) -> None:
        with self._lock:
            self._own.release()
            self._shared.release()

    def hold_for_good(self) -> None:
        """For the threads of our own pool, which a setting made on another thread may not reach."""
        for library in self._libraries:
            if not library.is_shared:
                library.set(1)

    def forget_other_threads(self) -> None:
        self._lock = threading.Lock()
        self._shared.holders = self._own.holders + 1
        self._shared.release()

    def _hold(self, library: _Library) -> int:
        count: int = library.get()
        if count > 1:
            library.lower()
        hold = self._shared if library.is_shared else self._own
        return hold.counts.setdefault(library, count) if count > 1 else hold.counts.get(library, 1)


limit = BlasLimit(ThreadpoolController().select(user_api="blas").lib_controllers)
if hasattr(os, "register_at_fork"):  # A child has none of the other threads, nor their fits.
    os.register_at_fork(after_in_child=limit.forget_other_threads)
