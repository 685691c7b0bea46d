"""Builds bench.c for Muster and each installed peer, runs them in turn, and compares medians.

The machine's speed drifts, so only the ratio of interleaved runs means anything.
"""

import argparse
import contextlib
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parent
LAB = str(SOURCE.parent / "tests/lab/ssh-lab")
TIME_LIMIT = 120
OVER_OFI = "--mca pml cm --mca mtl ofi --mca btl self --mca mtl_ofi_provider_include tcp;ofi_rxm"
# Open MPI leaves UCX alone on ordinary network cards unless it is told not to.
OVER_UCX = (
    "--mca pml ucx --mca btl self -x UCX_TLS=tcp,self -x UCX_NET_DEVICES=eth0"
    " --mca pml_ucx_tls any --mca pml_ucx_devices any"
)


@dataclass(frozen=True)
class Mpi:
    name: str
    mpicc: list[str]
    mpirun: list[str]
    bound: list[str]  # options for two ranks on one host
    over_tcp: list[str]  # options for one rank on each of two lab hosts


# Each measure's microseconds in each run, by MPI.
Results = dict[str, dict[str, list[float]]]


def installed_mpis(muster: Path, mpich5: Path) -> list[Mpi]:
    """Peers get their best fair settings: ob1, and binding where the ranks share a host."""
    open_mpi = ["--allow-run-as-root", "--mca", "pml", "ob1"]
    open_mpi_tcp = ["-H", "n1,n2", "--mca", "btl", "tcp,self", "--bind-to", "none"]
    # The lab's hosts share a kernel, so UCX would otherwise use shared memory between them.
    hydra_tcp = ["-hosts", "n1,n2", "-genv", "UCX_TLS", "tcp,self"]
    core = ["-bind-to", "core"]
    mpich5_cc = [f"{mpich5}/bin/mpicc", "-cc=cc", f"-Wl,-rpath,{mpich5}/lib"]
    candidates = [
        Mpi("Muster", [f"{muster}/bin/mpicc"], [f"{muster}/bin/mpirun"], [], ["-H", "n1,n2"]),
        Mpi("Open MPI", ["mpicc.openmpi"], ["mpirun.openmpi", *open_mpi], core, open_mpi_tcp),
        Mpi("MPICH", ["mpicc.mpich"], ["mpirun.mpich"], core, hydra_tcp),
        Mpi("MPICH 5", mpich5_cc, [f"{mpich5}/bin/mpiexec"], core, hydra_tcp),
    ]
    return [mpi for mpi in candidates if shutil.which(mpi.mpicc[0]) and shutil.which(mpi.mpirun[0])]


def run(command: list[str], should_fail: bool = False) -> str:
    """Returns the command's output. Raises RuntimeError if it fails or takes too long."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=TIME_LIMIT)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise RuntimeError(f"no result in {TIME_LIMIT} s") from None
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGTERM)
            raise
    if (process.returncode != 0) != should_fail:
        raise RuntimeError(output.strip() or f"exit status {process.returncode}")
    return output


def parse_measures(output: str, prefix: str) -> dict[str, float]:
    rows = [line.split() for line in output.splitlines()]
    return {f"{prefix} {row[1]}": float(row[2]) for row in rows if row[:1] == ["measured"]}


def microseconds(command: list[str]) -> float:
    start = time.perf_counter()
    run(command)
    return (time.perf_counter() - start) * 1e6


def whole_job(mpi: Mpi, program: str) -> dict[str, float]:
    return {"whole job, 2 ranks": microseconds([*mpi.mpirun, "-n", "2", program, "job"])}


def launch(mpi: Mpi, program: str) -> dict[str, float]:
    crowd = ["--oversubscribe"] if mpi.name.startswith("Open MPI") else []
    return {"start 4 x /bin/true": microseconds([*mpi.mpirun, *crowd, "-n", "4", "/bin/true"])}


def shared_memory(mpi: Mpi, program: str) -> dict[str, float]:
    return parse_measures(run([*mpi.mpirun, "-n", "2", *mpi.bound, program, "messages"]), "shm")


def tcp(mpi: Mpi, program: str) -> dict[str, float]:
    command = [LAB, "run", *mpi.mpirun, "-n", "2", *mpi.over_tcp, program, "messages"]
    return parse_measures(run(command), "tcp")


def over_fabric(name: str, options: list[str]) -> Callable[[Mpi, str], dict[str, float]]:
    """Muster and Open MPI take the same options, and so use the same provider or UCX transport."""

    def suite(mpi: Mpi, program: str) -> dict[str, float]:
        if mpi.name not in ("Muster", "Open MPI"):
            return {}
        launch = [mpi.mpirun[0], "--allow-run-as-root", "-H", "n1,n2", "--bind-to", "none"]
        return parse_measures(run([LAB, "run", *launch, *options, program, "messages"]), name)

    return suite


def failure(mpi: Mpi, program: str) -> dict[str, float]:
    with tempfile.NamedTemporaryFile("r") as death:
        command = [LAB, "run", *mpi.mpirun, "-n", "2", *mpi.over_tcp, program, "failure"]
        output = run([*command, death.name], should_fail=True)
        ended_at = time.monotonic()
        if not (died_at := death.read()):
            raise RuntimeError(output)
    return {"from a death to the end": (ended_at - float(died_at)) * 1e6}


SUITES: dict[str, Callable[[Mpi, str], dict[str, float]]] = {
    "job": whole_job,
    "launch": launch,
    "shm": shared_memory,
    "tcp": tcp,
    "ofi": over_fabric("ofi", OVER_OFI.split()),
    "ucx": over_fabric("ucx", OVER_UCX.split()),
    "failure": failure,
}
ACROSS_HOSTS = ("tcp", "ofi", "ucx", "failure")


@contextlib.contextmanager
def two_hosts() -> Iterator[None]:
    os.environ["SSH_LAB"] = f"muster-bench-{os.getpid()}"
    try:
        run([LAB, "up", "2"])
        yield
    finally:
        run([LAB, "down"])


def measure(suite: str, programs: list[tuple[Mpi, str]], rounds: int, results: Results) -> None:
    """A peer that fails is reported and dropped. If Muster fails, so does the benchmark."""
    running = list(programs)
    for round_number in range(rounds):
        first = round_number % len(running)  # nobody always goes first
        for mpi, program in running[first:] + running[:first]:
            try:
                for name, value in SUITES[suite](mpi, program).items():
                    results[name][mpi.name].append(value)
            except RuntimeError as failure:
                if mpi.name == "Muster":
                    raise
                print(f"{mpi.name} failed in the {suite} suite: {failure}", file=sys.stderr)
                running.remove((mpi, program))


def measure_guests(programs: list[tuple[Mpi, str]], rounds: int, results: Results) -> None:
    """Times each peer's program under its own launcher and under Muster's, with equal options."""
    muster = programs[0][0]
    for mpi, program in programs[1:]:
        turns = [(muster.name, muster.mpirun + mpi.mpirun[1:]), (mpi.name, mpi.mpirun)]
        for _ in range(rounds):
            turns.reverse()
            for name, launcher in turns:
                taken = microseconds([*launcher, "-n", "2", program, "job"])
                results[f"{mpi.name}'s job, hosted"][name].append(taken)


def measure_growth(muster: Mpi, folder: str, rounds: int, results: Results) -> None:
    """Muster alone: the question is how its time for many compares with that for a tenth."""
    program = f"{folder}/growth"
    run([*muster.mpicc, "-O2", str(SOURCE / "growth.c"), "-o", program])
    for _ in range(rounds):
        for name, value in parse_measures(
            run([*muster.mpirun, "-n", "2", program]), "many"
        ).items():
            results[name][muster.name].append(value)


def report(results: Results, names: list[str]) -> None:
    print(f"{'median, in microseconds':26}", *(f"{name:>11}" for name in names), "  Muster/best")
    for measure_name, by_mpi in results.items():
        medians = {name: statistics.median(values) for name, values in by_mpi.items()}
        cells = [f"{medians[name]:11.3f}" if name in medians else f"{'-':>11}" for name in names]
        peers = [value for name, value in medians.items() if name != "Muster"]
        ratio = f"{medians['Muster'] / min(peers):13.2f}" if peers else ""
        print(f"{measure_name:26}", *cells, ratio)


def compare(mpis: list[Mpi], suites: list[str], rounds: int) -> None:
    results: Results = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as labs:
        programs = [(mpi, f"{folder}/bench{number}") for number, mpi in enumerate(mpis)]
        for mpi, program in programs:
            run([*mpi.mpicc, "-O2", str(SOURCE / "bench.c"), "-o", program])
        for suite in suites:
            if suite in ACROSS_HOSTS:
                try:
                    run([LAB, "check"])
                except RuntimeError as reason:
                    print(f"Skipping {suite}: {reason}", file=sys.stderr)
                    continue
                labs.enter_context(two_hosts())
            if suite == "guests":
                measure_guests(programs, rounds, results)
            elif suite == "growth":
                measure_growth(mpis[0], folder, rounds, results)
            else:
                measure(suite, programs, rounds, results)
    report(results, [mpi.name for mpi in mpis])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--muster", type=Path, required=True, help="where Muster is installed")
    parser.add_argument("--mpich5", type=Path, required=True, help="where MPICH 5 may be")
    parser.add_argument("--rounds", type=int, default=21, help="runs of each MPI (default: 21)")
    suites = ["guests", "growth", *SUITES]
    parser.add_argument("--only", nargs="+", choices=suites, default=suites)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is taken down
    try:
        compare(installed_mpis(options.muster, options.mpich5), options.only, options.rounds)
    except RuntimeError as failure:
        sys.exit(f"bench: {failure}")


if __name__ == "__main__":
    main()
