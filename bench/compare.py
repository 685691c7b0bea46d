"""Builds the benchmarks for Muster and each installed peer, and compares their medians.

The machine's speed drifts, so only the ratio of interleaved runs means anything.
"""

import argparse
import contextlib
import os
import shutil
import signal
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import chart
from contenders import BARE, BASELINE, LAB, MUSTER, SOURCE, Mpi, installed_peers, muster_in, run
from suites import APART, MOVED, Suite, Values, all_suites, row_name

Medians = dict[str, Values]  # by row, and then by MPI


@contextlib.contextmanager
def lab(hosts: int) -> Iterator[None]:
    os.environ["SSH_LAB"] = f"muster-bench-{os.getpid()}"
    try:
        run([LAB, "up", str(hosts)])
        yield
    finally:
        run([LAB, "down"])


def measure(name: str, runners: dict[str, Callable[[], Values]], rounds: int) -> Medians:
    """A peer that fails is reported and dropped. If Muster fails, so does the benchmark."""
    results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    running = list(runners)
    for round_number in range(rounds):
        first = round_number % len(running)  # nobody always goes first
        for runner in running[first:] + running[:first]:
            try:
                for row, value in runners[runner]().items():
                    results[row][runner].append(value)
            except RuntimeError as failure:
                if runner == MUSTER:
                    raise
                print(f"{runner} failed in the {name} suite: {failure}", file=sys.stderr)
                running.remove(runner)
    return {
        row: {runner: statistics.median(values) for runner, values in by_runner.items()}
        for row, by_runner in results.items()
    }


def obstacle(suite: Suite) -> str:
    """Returns why the suite cannot run on this machine, or "" if it can."""
    if suite.program and not shutil.which(suite.program):
        return f"it needs {suite.program}"
    if suite.hosts:
        try:
            run([LAB, "check"])
        except RuntimeError as reason:
            return str(reason)
    return "it needs root" if suite.needs_root and os.geteuid() != 0 else ""


def run_suite(name: str, suite: Suite, mpis: list[Mpi], bare: str, rounds: int) -> Medians:
    runners: dict[str, Callable[[], Values]] = {m.name: partial(suite.measure, m) for m in mpis}
    if suite.bare:
        runners[BARE] = partial(suite.bare, bare)
    if reason := obstacle(suite):
        print(f"Skipping {name}: {reason}", file=sys.stderr)
        return {}
    with lab(suite.hosts) if suite.hosts else contextlib.nullcontext():
        return measure(name, runners, min(rounds, suite.most_rounds))


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def ratio(medians: Values, everyone: set[str], bare_is_peer: bool) -> str:
    """Muster's time over the fastest peer's, or "" unless every MPI has a time."""
    peers = everyone - ({MUSTER} if bare_is_peer else {MUSTER, BARE})
    if not peers or not peers | {MUSTER} <= set(medians):
        return ""
    return f"{medians[MUSTER] / min(medians[peer] for peer in peers):.2f}"


def states(results: Medians, row: str) -> tuple[Values, Values]:
    return results.get(row, {}), results.get(row + APART, {})


def shown(results: Medians, row: str) -> Values:
    """Returns the times from cores that share a cache, unless some MPI has no such time."""
    near, apart = states(results, row)
    return near if set(near) >= set(apart) - {BARE} else apart


def print_row(results: Medians, row: str, names: list[str], bare_is_peer: bool) -> None:
    times, both = shown(results, row), states(results, row)
    cells = [figure(times[name]) if name in times else "" for name in names]
    cells += [ratio(medians, {*both[0], *both[1]}, bare_is_peer) for medians in both]
    print(f"| {row:56} |", *(f"{cell:>10} |" for cell in cells), flush=True)


def draw_chart(results: Medians, mpis: list[Mpi], path: Path) -> None:
    sizes = [1 << power for power in range(27)]
    rows = {n: shown(results, row_name("Shared memory, by size", "latency", n)) for n in sizes}
    curves = {m.name: {n: row[m.name] for n, row in rows.items() if m.name in row} for m in mpis}
    path.write_text(chart.draw("Latency through shared memory, in microseconds", curves))


def compare(options: argparse.Namespace, folder: Path) -> None:
    mpis = [muster_in(options.muster, MUSTER, folder)]
    if options.baseline:
        mpis.append(muster_in(options.baseline, BASELINE, folder))
    else:
        mpis += [m for m in installed_peers(options.conda, folder) if m.name not in options.without]
    suites = all_suites(mpis[0])
    if unknown := set(options.only) - set(suites):
        raise RuntimeError(f"there is no suite {unknown.pop()}; there are: {' '.join(suites)}")
    bare = str(folder / "bare")
    run(["cc", "-O2", "-D_GNU_SOURCE", str(SOURCE / "bare.c"), "-o", bare])
    for mpi in mpis:
        mpi.folder.mkdir()
    names = [*(mpi.name for mpi in mpis), BARE]
    columns = [*names, "Ratio", "Separate"]
    print(f"| {'Medians, in microseconds':56} |", *(f"{column:>10} |" for column in columns))
    print("|---|" + "--:|" * len(columns))
    for name in options.only or suites:
        for mpi in mpis:
            mpi.build(suites[name].source)
        results = run_suite(name, suites[name], mpis, bare, options.rounds)
        for row in dict.fromkeys(key.removesuffix(APART).removesuffix(MOVED) for key in results):
            print_row(results, row, names, suites[name].bare_is_peer)
        if name == "sizes" and options.chart:
            draw_chart(results, mpis, options.chart)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--muster", type=Path, required=True, help="where Muster is installed")
    parser.add_argument("--conda", type=Path, required=True, help="where mpich5 and ompi5 may be")
    parser.add_argument("--rounds", type=int, default=11, help="runs of each MPI (default: 11)")
    parser.add_argument("--only", nargs="+", default=[], metavar="SUITE")
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER")
    parser.add_argument("--baseline", type=Path, help="another Muster, in place of the peers")
    parser.add_argument("--chart", type=Path, help="where to draw the suite 'sizes', as SVG")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is taken down
    try:
        with tempfile.TemporaryDirectory() as folder:
            compare(options, Path(folder))
    except (RuntimeError, OSError) as failure:
        sys.exit(f"bench: {failure}")


if __name__ == "__main__":
    main()
