"""Writes the stored results into the tables of `docs/benchmarks.md` and into its plot."""

import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from benchmarks import store
from benchmarks.contests import CONTESTS, FITS, TASKS
from benchmarks.entrant import HERE
from benchmarks.studies import MB, STUDIES

PAGE = HERE.parent / "docs" / "benchmarks.md"
PLOT = HERE.parent / "docs" / "images" / "benchmarks.png"
PACKAGES = (
    "logitry numpy numba polars pandas scikit-learn scikit-learn-intelex glum skglm"
    " liblinear-official statsmodels dask dask-ml"
)


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}; {', '.join(installed())}"
    )


def installed():
    for name in PACKAGES.split():
        try:
            yield f"{name} {version(name)}"
        except PackageNotFoundError:
            yield f"no {name}"


def ratio(contest, result):
    """How many times faster logitry was; None unless it and a peer both reached the target."""
    if "failed" in result or result["gap"] > contest.target or not result["peers"]:
        return None
    return result["peers"][0]["seconds"] / result["seconds"]


def contest_row(name, result):
    contest = CONTESTS[name]
    row = {"Name": name, "Task": contest.title}
    if "failed" in result:
        return row | {"Ratio": "failed"}
    peer = result["peers"][0] if result["peers"] else {"label": "none reaches the target"}
    times = ratio(contest, result)
    if result["gap"] > contest.target:
        verdict = f"no result: gap {result['gap']:.0e}"
    else:
        verdict = times and f"**{cell(times)}×**" + (" (below)" if times < contest.bar else "")
    in_process = contest.ours.func.in_process
    return row | {
        "logitry, s": result["seconds"],
        "Fastest peer": peer["label"],
        "Peer, s": peer.get("seconds"),
        "Ratio": verdict,
        "Aim": f"{contest.bar:g}×",
        "Passes": result["passes"],
        "Extra MB": round(result["extra_bytes"] / MB) if in_process else None,
    }


def cell(value):
    if isinstance(value, str | None):
        return value or ""
    if value >= 100 or value == 0 or isinstance(value, int):
        return f"{value:,.0f}"
    return f"{value:#.3g}" if value >= 1e-3 else f"{value:.0e}"


def table(rows):
    if not rows:
        return "Not measured."
    columns = list(max(rows, key=len))
    is_text = [name in ("Task", "Fastest peer", "Tried") or name == columns[0] for name in columns]
    lines = [
        columns,
        ["---" if text else "--:" for text in is_text],
        *([cell(row.get(name)) for name in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def study_table(result):
    return "This measurement failed." if "failed" in result else table(result.get("rows"))


def untuned():
    """Owns up to the races whose tuning has not yet tried every peer."""
    tuning = store.read(store.TUNING)
    rows = []
    for name, contest in CONTESTS.items():
        tried = tuning.get(name, {}).get("peers", {})
        if missing := len(contest.peers.keys() - tried.keys()):
            rows.append({"Name": name, "Tried": "; ".join(tried), "Not tried": missing})
    heading = "In these races only some of the solvers have been tuned; the others took no part."
    return f"{heading}\n\n{table(rows)}" if rows else ""


def write():
    results = store.read(store.RESULTS)
    machines = sorted({result["machine"] for result in results.values()})
    sections = {
        "untuned": untuned(),
        "machine": "\n\n".join(f"Measured on: {line}." for line in machines),
        **{
            section: table([contest_row(name, results[name]) for name in names if name in results])
            for section, names in {"fits": FITS, "tasks": TASKS}.items()
        },
        **{name: study_table(results.get(name, {})) for name in STUDIES},
    }
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    PAGE.write_text(marked.sub(lambda m: f"{m[1]}{sections[m[2]]}\n{m[3]}", PAGE.read_text()))
    ratios = {name: ratio(CONTESTS[name], results[name]) for name in CONTESTS if name in results}
    if ratios := {name: times for name, times in ratios.items() if times}:
        plot(ratios, results)


def plot(ratios, results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.1 + 0.27 * len(ratios)), dpi=130, layout="constrained")
    ax = figure.subplots()
    for row, (name, times) in enumerate(ratios.items()):
        ax.barh(row, times - 1, left=1, height=0.7, color="#0072B2" if times >= 1 else "#D55E00")
        peer = results[name]["peers"][0]["label"]
        ax.annotate(
            f"{times:.1f}×  {peer}",
            (max(times, 1), row),
            xytext=(4, 0),
            textcoords="offset points",
            va="center",
            fontsize=8,
        )
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set_xscale("log")
    low, high = 0.9 * min(1, *ratios.values()), max(2, *ratios.values())
    ticks = [
        tick for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200) if low <= tick < 2 * high
    ]
    ax.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    ax.set_yticks(range(len(ratios)), ratios)
    ax.minorticks_off()
    ax.set_xlim(low, high * (high / low) ** 0.6)  # room for the labels
    ax.set_ylim(len(ratios) - 0.4, -0.6)
    ax.set_title("logitry's speed over the fastest tuned peer, at equal accuracy", loc="left")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(left=False)
    PLOT.parent.mkdir(exist_ok=True)
    figure.savefig(PLOT)
