"""Finds, for every peer, the loosest tolerance that reaches the target, and how long it takes.

Tolerances lie on a ladder of eight rungs to the decade. The search strides by decades until the
target is bracketed, then bisects. It runs on one thread and counts CPU time, so a busy machine
does not change the order of the peers; the race then tries the other thread count.
"""

import math
from contextlib import ExitStack

import numpy as np

from benchmarks import store
from benchmarks.worker import ONE_THREAD, Worker

RUNGS_PER_DECADE = 8
LOOSEST, TIGHTEST = -1 * RUNGS_PER_DECADE, 14 * RUNGS_PER_DECADE
NEAR = 100  # a run within this many times the target may reach it less than a decade further on


def tolerance_at(rung):
    return float(f"{10 ** (-rung / RUNGS_PER_DECADE):.3g}")


def rung_of(tolerance):
    return round(-math.log10(tolerance) * RUNGS_PER_DECADE)


def tune(name, contest):
    """Tunes the peers that have no stored entry, so an interrupted search can be resumed."""
    stored = store.read(store.TUNING).get(name, {})
    optimum = contest.optimum or stored.get("optimum") or reference_optimum(contest)
    peers = stored.get("peers", {})
    for label, peer in contest.peers.items():
        if label in peers:
            continue
        best = min((entry["seconds"] for entry in peers.values() if "seconds" in entry), default=0)
        # Twice as slow could still win with a second thread. Long runs get less grace.
        cpu_limit = best + min(best, 15) + 0.2 if best else contest.patience
        try:
            with Search(peer, contest, optimum, cpu_limit) as search:
                peers[label] = search.result()
        except Exception as error:
            peers[label] = {"out": f"{type(error).__name__}: {error}"[:200]}
        print(name, label, peers[label], flush=True)
        store.update(store.TUNING, name, {"optimum": optimum, "peers": peers})


def reference_optimum(contest):
    """The objective of the first peer at a very tight tolerance."""
    peer = contest.reference or next(iter(contest.peers.values()))
    with Worker(peer, contest.problem, ONE_THREAD) as worker:
        return worker.run(contest.reference_tolerance).objective.tolist()


class Search(ExitStack):
    """The trials of one peer in one contest."""

    def __init__(self, peer, contest, optimum, cpu_limit):
        super().__init__()
        self.peer, self.contest, self.cpu_limit = peer, contest, cpu_limit
        self.optimum = np.asarray(optimum)
        self.worker = None
        self.missed, self.reached, self.too_slow = {}, {}, set()

    def result(self):
        first = self.peer.func.first_tolerance
        rung = rung_of(first or 1)
        while rung is not None:
            self.try_rung(rung)
            rung = first and self.next_rung()
        if not self.reached:
            closest = min((run.gap(self.optimum) for run in self.missed.values()), default=np.inf)
            progress = f"gap {closest:.0e} at best" if closest < np.inf else "no answer"
            return {"out": f"{progress}, given {self.cpu_limit:.3g} s"}
        rung = min(self.reached)
        # Tighter rungs that did the same work are repeats of the timing.
        seconds = min(run.cpu_seconds for run in self.reached.values())
        return {"tolerance": first and tolerance_at(rung), "seconds": float(f"{seconds:.3g}")}

    def try_rung(self, rung):
        if self.worker is None:
            self.worker = self.enter_context(Worker(self.peer, self.contest.problem, ONE_THREAD))
        try:
            run = self.worker.run(tolerance_at(rung), self.cpu_limit + self.peer.func.grace)
        except TimeoutError:
            self.too_slow.add(rung)
            self.close()
            self.worker = None
        else:
            outcome = self.reached if run.gap(self.optimum) <= self.contest.target else self.missed
            outcome[rung] = run

    def next_rung(self):
        far_enough = min([*self.reached, *self.too_slow], default=None)
        if not self.missed:
            stride = RUNGS_PER_DECADE * (1 if self.reached else 2)
            give_up = not self.reached and len(self.too_slow) > 1
            return None if give_up or far_enough - stride < LOOSEST else far_enough - stride
        rung = max(self.missed)
        run = self.missed[rung]
        near = run.gap(self.optimum) < NEAR * self.contest.target
        if not self.reached and run.cpu_seconds > self.cpu_limit / (1 if near else 2):
            return None
        if self.reached and run.iterations == (self.reached[min(self.reached)].iterations or 0) - 1:
            return None  # every tolerance in between does the work of one of these two
        if far_enough is None:
            return rung + RUNGS_PER_DECADE if rung < TIGHTEST else None
        if far_enough - rung > 1 and (near or self.reached or run.cpu_seconds < 5):
            return (rung + far_enough) // 2
        return None
