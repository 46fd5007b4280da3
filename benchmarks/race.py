"""Times logitry and the best tuned peers, and checks that every counted run reaches the target."""

import os
from functools import partial
from operator import attrgetter, itemgetter
from statistics import median

import numpy as np

from benchmarks import store
from benchmarks.tune import rung_of, tolerance_at
from benchmarks.worker import ONE_THREAD, Worker

LONG = 10  # seconds; past this, no run is repeated, and no peer that was slower in tuning is tried
FINALISTS = 3


def race(name, contest, quick=False):
    """A `quick` race runs no peer: it sets logitry's CPU time beside theirs from tuning."""
    tuning = store.read(store.TUNING).get(name)
    if tuning is None:
        raise RuntimeError(f"No peer is tuned. Run: python -m benchmarks --tune {name}")
    start = partial(Worker, contest.ours, contest.problem)
    with start() as worker:
        runs = repeat(worker.run)
    optimum = np.minimum(tuning["optimum"], runs[-1].objective)
    firsts = [runs[0], *([] if quick else more_firsts(contest, start, runs[0].seconds))]
    seconds = attrgetter("cpu_seconds" if quick else "seconds")
    result = {
        "first_seconds": [seconds(run) for run in firsts],
        "seconds": min(map(seconds, runs)),
        "gap": max(run.gap(optimum) for run in runs + firsts),
        "passes": runs[-1].passes,
        "extra_bytes": runs[-1].extra_bytes,
    }
    tuned = [
        {"label": label, **peer} for label, peer in tuning["peers"].items() if "seconds" in peer
    ]
    tuned.sort(key=itemgetter("seconds"))
    if quick:
        return result | {"peers": [peer | {"first_seconds": [peer["seconds"]]} for peer in tuned]}
    peers = time_peers(tuned, contest, optimum)
    if tuned and not peers:
        raise RuntimeError("No tuned peer reaches the target on this machine. Tune again.")
    return result | {"peers": peers}


def first_fit(timing):
    return median(timing["first_seconds"])


def repeat(run):
    """One long run, two or three middling ones, or a first and as many as fit in two seconds."""
    runs = [run()]
    at_least = 1 if runs[0].seconds > LONG else 2 if runs[0].seconds > 2 else 3
    while len(runs) < at_least or (
        runs[-1].seconds < 2 and sum(r.seconds for r in runs[1:]) < 2 and len(runs) < 30
    ):
        runs.append(run())
    return runs


def more_firsts(contest, start, seconds, tolerance=None):
    """The first runs of further processes, to make five in all, or fewer if they are slow."""
    if contest.ours.func.whole_process:
        return
    for _ in range(4 if seconds < 0.5 else 2 if seconds < 2 else 0):
        with start() as worker:
            yield worker.run(tolerance)


def time_peers(tuned, contest, optimum):
    """Timings, fastest first, of the best tuned peer and its close rivals, by thread count."""
    timings = []
    for peer in tuned[:FINALISTS]:
        threaded = contest.peers[peer["label"]].func.threaded
        for threads in sorted({os.cpu_count() if threaded else 1, 1}, reverse=True):
            is_close_and_cheap = peer["seconds"] < min(2 * tuned[0]["seconds"], LONG)
            if timings and not (is_close_and_cheap or peer["seconds"] < timings[0]["seconds"]):
                continue
            if timing := time_peer(contest, peer["label"], threads, peer["tolerance"], optimum):
                timings.append(timing)
                timings.sort(key=itemgetter("seconds"))
    # Starting processes is slow, so only the leader by either figure gets more of them.
    for timing in [t for t in timings if t is timings[0] or t is min(timings, key=first_fit)]:
        start = partial(start_peer, contest, timing["label"], timing["threads"])
        runs = more_firsts(contest, start, first_fit(timing), timing["tolerance"])
        timing["first_seconds"] += [r.seconds for r in runs if r.gap(optimum) <= contest.target]
    return timings


def start_peer(contest, label, threads):
    return Worker(contest.peers[label], contest.problem, ONE_THREAD if threads == 1 else {})


def time_peer(contest, label, threads, tuned_tolerance, optimum):
    """Rounding differs between thread counts, so a peer that just misses may tighten a little."""
    for tighter in (0, 1, 2, 4, 8):
        tolerance = tuned_tolerance and tolerance_at(rung_of(tuned_tolerance) + tighter)
        with start_peer(contest, label, threads) as worker:
            runs = repeat(partial(worker.run, tolerance))
        if reached := [run for run in runs if run.gap(optimum) <= contest.target]:
            best = min(reached, key=attrgetter("seconds"))
            return {
                "label": label,
                "threads": threads,
                "tolerance": tolerance,
                "first_seconds": [reached[0].seconds],
                "seconds": best.seconds,
                "gap": best.gap(optimum),
                "extra_bytes": reached[-1].extra_bytes,
            }
    return None
