"""Writes the stored results into the marked tables of the docs and the README, and the plot."""

import os
import platform
import re
from collections import defaultdict
from importlib.metadata import PackageNotFoundError, version
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import store
from benchmarks.contests import CONTESTS, FITS, SWEEP, TASKS
from benchmarks.entrant import HERE
from benchmarks.problems import ADELIE
from benchmarks.race import first_fit
from benchmarks.studies import MB, STUDIES

PAGE = HERE.parent / "docs" / "benchmarks.md"
README = HERE.parent / "README.md"
PLOT = HERE.parent / "docs" / "images" / "benchmarks.png"
PACKAGES = (
    "logitry numpy polars pandas scikit-learn scikit-learn-intelex glum skglm"
    " liblinear-official statsmodels dask dask-ml"
)
# The widest first, under the flags by which Linux lists them.
VECTORS = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
# The races that the README shows, each with its title there.
HEADLINES = {
    "spam": "4,601 × 57",
    "tall_raw": "1M × 100, correlated and unscaled",
    "letters": "20,000 × 16, 26 classes",
    "fashion": "60,000 × 784 pixels, 10 classes",
    "flights": "327,346 × 4,194, one-hot",
    "text": "117,659 × 167,975 words",
    "errors_tall": "Standard errors on 1M × 100",
    "loop_formula": "100 formula fits of 750 rows, with standard errors",
    "path_tall": "Lasso path, 100,000 × 100",
    "path_wide": "Lasso path, 500 × 10,000",
    "csv": "A CSV of a million rows to a saved model",
}


def machine():
    cpu = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpu)
    vectors = next((f" with {name}" for flag, name in VECTORS.items() if flag in cpu.split()), "")
    return (
        f"{model[1] if model else platform.machine()}{vectors}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}; {', '.join(installed())}"
    )


def installed():
    for name in PACKAGES.split():
        try:
            yield f"{name} {version(name)}"
        except PackageNotFoundError:
            yield f"no {name}"
    yield f"adelie {ADELIE}"


class Lead(NamedTuple):
    """One figure of a race: logitry's seconds beside those of the fastest peer."""

    seconds: float
    peer: str
    peer_seconds: float

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def leads(contest, result):
    """Those of "First" and "Warm" that a race has; none unless both sides reached the target."""
    if "failed" in result or result["gap"] > contest.target or not result["peers"]:
        return {}

    def lead(seconds):
        peer = min(result["peers"], key=seconds)
        return Lead(seconds(result), peer["label"], seconds(peer))

    best = lead(itemgetter("seconds"))
    if contest.ours.func.whole_process:
        return {"First": best}
    return ({"First": lead(first_fit)} if "first_seconds" in result else {}) | {"Warm": best}


def contest_row(name, result):
    contest = CONTESTS[name]
    row = {"Name": name, "Task": contest.title}
    if "failed" in result:
        return row | {"Fastest peer": "the race failed"}
    if result["gap"] > contest.target:
        return row | {"Fastest peer": f"no result: logitry's gap is {result['gap']:.0e}"}
    found = leads(contest, result)
    bars = {"First": contest.bar, "Warm": contest.warm_bar or contest.bar}
    row["Fastest peer"] = fastest(found)
    for figure, bar in bars.items():
        row[f"{figure}, s"] = row[f"{figure} ratio"] = None
        if lead := found.get(figure):
            row[f"{figure}, s"] = f"{cell(lead.seconds)} / {cell(lead.peer_seconds)}"
            row[f"{figure} ratio"] = f"**{cell(lead.ratio)}×**" + " (below)" * (lead.ratio < bar)
    return row | {
        "Aim": ", ".join(f"{bar:g}×" for bar in dict.fromkeys(bars.values())),
        "Passes": result["passes"],
        "Extra MB": round(result["extra_bytes"] / MB) if contest.ours.func.in_process else None,
    }


def headline_row(name, result):
    found = leads(CONTESTS[name], result)
    return {
        "Problem": HEADLINES[name],
        "Fastest peer": fastest(found) if found else "no result",
        **{
            heading: f"{cell(found[figure].ratio)}×" if figure in found else None
            for figure, heading in {"First": "First fit", "Warm": "Warm"}.items()
        },
    }


def fastest(found):
    peers = dict.fromkeys(lead.peer for lead in found.values())
    return "; warm: ".join(peers) or "none reaches the target"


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


def machines(results):
    """The machine of most results, and then any other with the results that came from it."""
    names = defaultdict(list)
    for name, result in results.items():
        names[result["machine"]].append(name)
    usual, *others = sorted(names, key=lambda machine: -len(names[machine]))
    exceptions = [f"For {', '.join(names[machine])}: {machine}." for machine in others]
    return "\n\n".join([f"Measured on: {usual}.", *exceptions])


def write():
    results = store.read(store.RESULTS)
    sections = {
        "untuned": untuned(),
        "headlines": table([headline_row(n, results[n]) for n in HEADLINES if n in results]),
        "machine": machines(results),
        **{
            section: table([contest_row(name, results[name]) for name in names if name in results])
            for section, names in {"fits": FITS, "tasks": TASKS, "sweep": SWEEP}.items()
        },
        **{name: study_table(results.get(name, {})) for name in STUDIES},
    }
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in (PAGE, README):
        page.write_text(marked.sub(lambda m: f"{m[1]}{sections[m[2]]}\n{m[3]}", page.read_text()))
    races = {name: leads(CONTESTS[name], results[name]) for name in FITS | TASKS if name in results}
    if races := {name: found for name, found in races.items() if found}:
        plot(races)


def plot(races):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.3 + 0.36 * len(races)), dpi=130, layout="constrained")
    ax = figure.subplots()
    styles = {"First": ("first fit of a new process", "#0072B2"), "Warm": ("warm", "#9CCBE8")}
    bars = {}
    for row, found in enumerate(races.values()):
        for place, (name, lead) in enumerate(found.items()):
            label, color = styles[name]
            y = row + 0.42 * (place - (len(found) - 1) / 2)
            bars[label] = ax.barh(y, lead.ratio - 1, left=1, height=0.42, color=color)
            ax.annotate(
                f"{cell(lead.ratio)}×  {lead.peer}",
                (max(lead.ratio, 1), y),
                xytext=(4, 0),
                textcoords="offset points",
                va="center",
                fontsize=7,
            )
    figure.legend(bars.values(), bars, loc="outside lower center", ncols=2, frameon=False)
    ratios = [lead.ratio for found in races.values() for lead in found.values()]
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set_xscale("log")
    low, high = 0.9 * min(1, *ratios), max(2, *ratios)
    ticks = [
        tick for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200) if low <= tick < 2 * high
    ]
    ax.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    ax.set_yticks(range(len(races)), races)
    ax.minorticks_off()
    ax.set_xlim(low, high * (high / low) ** 0.6)  # room for the labels
    ax.set_ylim(len(races) - 0.4, -0.6)
    ax.set_title("logitry's speed over the fastest tuned peer, at equal accuracy", loc="left")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(left=False)
    PLOT.parent.mkdir(exist_ok=True)
    figure.savefig(PLOT)
