"""Race logitry against its peers, and write the results into docs/benchmarks.md."""

import argparse
import compileall
import sys
import time
import traceback

import logitry
from benchmarks import report, store
from benchmarks.contests import CONTESTS
from benchmarks.race import alone, race
from benchmarks.studies import STUDIES
from benchmarks.tune import tune


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--tune", action="store_true", help="tune the peers not yet tuned")
    mode.add_argument("--quick", action="store_true", help="time logitry alone; save nothing")
    mode.add_argument("--resume", action="store_true", help="skip what this machine has measured")
    mode.add_argument("--report", action="store_true", help="only write the stored results")
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(CONTESTS | STUDIES)}")
    arguments = parser.parse_args()
    known = CONTESTS if arguments.tune else CONTESTS | STUDIES
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"unknown: {', '.join(unknown)}. Choose from {', '.join(known)}.")
    arguments.names = arguments.names or list(known)
    return arguments


def is_measured(name):
    result = store.read(store.RESULTS).get(name, {})
    return result.get("machine") == report.machine() and "failed" not in result


def measure(name, quick):
    if name in STUDIES:
        result = {"rows": list(STUDIES[name]())}
        print(report.table(result["rows"]))
    elif quick:
        result = alone(name, CONTESTS[name])
        print(report.table([result]))
    else:
        result = race(name, CONTESTS[name])
        print(report.table([report.contest_row(name, result)]))
    return result


def main():
    arguments = parse_arguments()
    if arguments.report:
        report.write()
        return
    compileall.compile_dir(logitry.__path__[0], quiet=1)  # as an install does, but no checkout
    failed = []
    for name in arguments.names:
        if arguments.resume and is_measured(name):
            continue
        start = time.perf_counter()
        try:
            result = (
                tune(name, CONTESTS[name]) if arguments.tune else measure(name, arguments.quick)
            )
        except Exception as error:  # one failure must not cost the other results
            traceback.print_exc()
            failed.append(name)
            result = {"failed": type(error).__name__}
        if not (arguments.tune or arguments.quick):
            store.update(store.RESULTS, name, result | {"machine": report.machine()})
        print(f"{name} took {time.perf_counter() - start:.0f} s\n", flush=True)
    if not (arguments.tune or arguments.quick):
        report.write()
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
