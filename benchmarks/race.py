"""Times logitry and the best tuned peers, and checks that every counted run reaches the target."""

import os
from functools import partial
from operator import attrgetter, itemgetter
from statistics import median

import numpy as np

from benchmarks import store
from benchmarks.tune import rung_of, tolerance_at
from benchmarks.worker import ONE_THREAD, Worker

LONG = 5  # seconds; a longer run is not repeated
FINALISTS = 3


def race(name, contest):
    tuning = tuning_of(name)
    start = partial(Worker, contest.ours, contest.problem)
    with start() as worker:
        runs = repeat(worker.run)
    optimum = np.minimum(tuning["optimum"], runs[-1].objective)
    firsts = [runs[0], *more_firsts(contest, start, runs[0].seconds)]
    tuned = tuned_peers(tuning)
    peers = time_peers(tuned, contest, optimum)
    if tuned and not peers:
        raise RuntimeError("No tuned peer reaches the target on this machine. Tune again.")
    return {
        "first_seconds": [run.seconds for run in firsts],
        "seconds": min(run.seconds for run in runs),
        "gap": max(run.gap(optimum) for run in runs + firsts),
        "passes": runs[-1].passes,
        "extra_bytes": runs[-1].extra_bytes,
        "peers": peers,
    }


def alone(name, contest):
    """A row of logitry's figures from one process, beside the best stored time of a peer."""
    tuning = tuning_of(name)
    with Worker(contest.ours, contest.problem) as worker:
        runs = repeat(worker.run)
    peers = store.read(store.RESULTS).get(name, {}).get("peers") or tuned_peers(tuning)
    return {
        "Name": name,
        "First, s": runs[0].seconds,
        "Warm, s": min(run.seconds for run in runs),
        "First, CPU s": runs[0].cpu_seconds,
        "Warm, CPU s": min(run.cpu_seconds for run in runs),
        "Peer, s": min((peer["seconds"] for peer in peers), default=None),
        "Passes": runs[-1].passes,
        "Gap": f"{max(run.gap(np.asarray(tuning['optimum'])) for run in runs):.0e}",
    }


def tuning_of(name):
    tuning = store.read(store.TUNING).get(name)
    if tuning is None:
        raise RuntimeError(f"No peer is tuned. Run: python -m benchmarks --tune {name}")
    return tuning


def tuned_peers(tuning):
    """Those that reach the target, fastest first."""
    peers = [{"label": label, **peer} for label, peer in tuning["peers"].items()]
    return sorted((peer for peer in peers if "seconds" in peer), key=itemgetter("seconds"))


def first_fit(timing):
    return median(timing["first_seconds"])


def repeat(run):
    """One long run, two middling ones, or a first and at least two more that fill a second."""
    runs = [run()]
    at_least = 1 if runs[0].seconds > LONG else 2 if runs[0].seconds > 1 else 3
    while len(runs) < at_least or (
        runs[-1].seconds < 1 and sum(r.seconds for r in runs[1:]) < 1 and len(runs) < 30
    ):
        runs.append(run())
    return runs


def more_firsts(contest, start, seconds, tolerance=None):
    """The first runs of further processes, to make five in all, or fewer if they are slow."""
    if contest.ours.func.whole_process:
        return
    for _ in range(4 if seconds < 0.03 else 2 if seconds < 0.5 else 0):
        with start() as worker:
            yield worker.run(tolerance)


def time_peers(tuned, contest, optimum):
    """Timings, fastest first, of the best tuned peer and its close rivals, by thread count."""
    timings = []
    for peer in tuned[:FINALISTS]:
        threaded = contest.peers[peer["label"]].func.threaded
        for threads in sorted({os.cpu_count() if threaded else 1, 1}, reverse=True):
            is_cheap_favourite = peer is tuned[0] and peer["seconds"] < 2
            if timings and not (is_cheap_favourite or may_win(peer["seconds"] / threads, timings)):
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


def may_win(at_best, timings):
    """Whether a peer may lead by either figure, if threads divide its time from tuning."""
    to_beat = min(map(first_fit, timings))  # no warm time is longer
    return at_best < to_beat * (1.1 if to_beat < 60 else 0.8)  # a tie is not worth minutes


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
