"""Compares Backstop with nginx and Blutgang, and prints the medians as Markdown. See docs/benchmarks.md."""

import argparse
import operator
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from .measure import measure
from .rig import Invalid
from .workloads import workloads

COLUMNS = {
    "calls": "calls/s",
    "megabytes": "MB/s",
    "p50": "p50 ms",
    "p99": "p99 ms",
    "cpu": "CPU µs/call",
    "busy": "core busy %",
    "memory": "peak MB",
    "errors": "errors",
}


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_options():
    names = list(workloads(0))
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(names)} (default: all)")
    for flag, default, meaning in [
        ("--seconds", 3, "length of a run"),
        ("--warm-up", 1, "seconds of load before each run"),
        ("--rounds", 5, "runs of each case"),
        ("--stored", 1_000_000, "transactions in the larger store"),
    ]:
        parser.add_argument(flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: {default})")
    options = parser.parse_args()
    for name in set(options.workloads) - set(names):
        parser.error(f"no workload is named {name}: choose from {', '.join(names)}")
    options.workloads = options.workloads or names
    return options


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.4g}" if 1 <= value < 1.1 else f"{value:.3g}"


def print_table(headings, rows):
    print()
    for row in [headings, ["---"] * len(headings), *rows]:
        print("|", " | ".join(row), "|")


def judge(target, runs):
    values, unit = [run[target.figure] for run in runs[target.case]], ""
    if target.against:
        others = (run[target.against_figure or target.figure] for run in runs[target.against])
        combine, unit = (operator.sub, "") if target.is_difference else (operator.truediv, "x")
        values = list(map(combine, values, others))
    value = statistics.median(values)
    bound, met = "", None
    if target.at_least is not None:
        bound, met = f"at least {number(target.at_least)}{unit}", value >= target.at_least
    if target.at_most is not None:
        bound, met = f"at most {number(target.at_most)}{unit}", value <= target.at_most
    spread = f"{number(min(values))} to {number(max(values))}"
    return [target.text, number(value) + unit, spread, bound, {True: "met", False: "MISSED", None: ""}[met]]


def cases_of(target):
    return [case for case in [target.case, target.against] if case]


def run_rounds(targets, options, work):
    """Each case's runs. The cases take turns, so that a slow spell of the machine falls on both sides of a ratio."""
    runs = {case: [] for target in targets for case in cases_of(target)}
    for round_number in range(1, options.rounds + 1):
        for case, results in runs.items():
            results.append(measure(case, options, work))
            rate = number(results[-1]["calls"])
            print(f"round {round_number}: {case.label}, {case.gateway}: {rate} calls/s", file=sys.stderr)
    return runs


def main():
    options = parse_options()
    absent = [] if shutil.which("blutgang") else ["Blutgang"]
    if absent:
        print("blutgang is not on PATH, so it is left out", file=sys.stderr)
    if "BASELINE" not in os.environ:
        absent.append("baseline")

    figures, verdicts = {}, []
    with tempfile.TemporaryDirectory(prefix="bench-", dir=os.environ["WORK_DIR"]) as work:
        for name in options.workloads:
            targets = workloads(options.stored)[name]
            targets = [target for target in targets if all(case.gateway not in absent for case in cases_of(target))]
            runs = run_rounds(targets, options, Path(work))
            verdicts += [judge(target, runs) for target in targets]
            for case, results in runs.items():
                figures.setdefault(case, [number(statistics.median(run[key] for run in results)) for key in COLUMNS])

    rows = [[case.label, case.gateway, *medians] for case, medians in figures.items()]
    print_table(["workload", "gateway", *COLUMNS.values()], rows)
    print_table(["figure", "median", "rounds", "target", ""], verdicts)


try:
    main()
except Invalid as error:
    sys.exit(f"invalid run: {error}")
