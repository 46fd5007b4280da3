"""Times logitry and the best tuned peers, and checks that every counted run reaches the target."""

import os

import numpy as np

from benchmarks import store
from benchmarks.tune import rung_of, tolerance_at
from benchmarks.worker import ONE_THREAD, Worker

LONG = 20  # seconds; a peer's run that takes longer is not repeated
CHEAP = 10  # seconds; past this, only a peer that was faster in tuning gets another try
FINALISTS = 3


def race(name, contest, quick=False):
    """A `quick` race runs no peer: it sets logitry's CPU time beside theirs from tuning."""
    tuning = store.read(store.TUNING).get(name)
    if tuning is None:
        raise RuntimeError(f"No peer is tuned. Run: python -m benchmarks --tune {name}")
    with Worker(contest.ours, contest.problem) as worker:
        worker.run()  # imports and compiles
        runs = repeat(worker.run)
    optimum = np.minimum(tuning["optimum"], runs[-1].objective)
    result = {
        "seconds": min(run.cpu_seconds if quick else run.seconds for run in runs),
        "gap": max(run.gap(optimum) for run in runs),
        "passes": runs[-1].passes,
        "extra_bytes": runs[-1].extra_bytes,
    }
    tuned = [
        {"label": label, **peer} for label, peer in tuning["peers"].items() if "seconds" in peer
    ]
    tuned.sort(key=lambda peer: peer["seconds"])
    peers = tuned if quick else time_peers(tuned, contest, optimum)
    if tuned and not peers:
        raise RuntimeError("No tuned peer reaches the target on this machine. Tune again.")
    return result | {"peers": peers}


def repeat(run):
    """One long run, two or three middling ones, or as many short ones as fit in two seconds."""
    runs = [run()]
    at_least = 1 if runs[0].seconds > LONG else 2 if runs[0].seconds > 2 else 3
    while len(runs) < at_least or (sum(r.seconds for r in runs) < 2 and len(runs) < 30):
        runs.append(run())
    return runs


def time_peers(tuned, contest, optimum):
    """Timings, fastest first, of the best tuned peer and its close rivals, by thread count."""
    timings = []
    for peer in tuned[:FINALISTS]:
        entrant = contest.peers[peer["label"]]
        for threads in sorted({os.cpu_count() if entrant.func.threaded else 1, 1}, reverse=True):
            is_close_and_cheap = peer["seconds"] < min(2 * tuned[0]["seconds"], CHEAP)
            if timings and not (is_close_and_cheap or peer["seconds"] < timings[0]["seconds"]):
                continue
            with Worker(entrant, contest.problem, ONE_THREAD if threads == 1 else {}) as worker:
                timing = time_peer(worker, peer["tolerance"], optimum, contest.target)
            if timing:
                timings.append({"label": peer["label"], "threads": threads, **timing})
                timings.sort(key=lambda timing: timing["seconds"])
    return timings


def time_peer(worker, tuned_tolerance, optimum, target):
    """Rounding differs between thread counts, so a peer that just misses may tighten a little."""
    for tighter in (0, 1, 2, 4, 8):
        tolerance = tuned_tolerance and tolerance_at(rung_of(tuned_tolerance) + tighter)
        runs = repeat(lambda tolerance=tolerance: worker.run(tolerance))
        if reached := [run for run in runs if run.gap(optimum) <= target]:
            best = min(reached, key=lambda run: run.seconds)
            return {
                "tolerance": tolerance,
                "seconds": best.seconds,
                "gap": best.gap(optimum),
                "extra_bytes": reached[-1].extra_bytes,
            }
    return None
