"""What is measured. A suite's `measure` runs one MPI once, and gives a value for each row."""

import contextlib
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from contenders import LAB, MUSTER, SOURCE, Layout, Mpi, run
from solvers import SOLVERS, Solver

Values = dict[str, float]
APART = "/apart"  # follows a row's name where the cores shared no cache; see cache_line.h
MOVED = "/moved"  # follows it where that changed during the measurement
KIB, MIB = 1 << 10, 1 << 20
PAIR, TWO_HOSTS = Layout(2), Layout(2, hosts=2)
OVER_OFI = "--mca pml cm --mca mtl ofi --mca btl self --mca mtl_ofi_provider_include tcp;ofi_rxm"
# Open MPI leaves UCX alone on ordinary network cards unless it is told not to.
OVER_UCX = (
    "--mca pml ucx --mca btl self -x UCX_TLS=tcp,self -x UCX_NET_DEVICES=eth0"
    " --mca pml_ucx_tls any --mca pml_ucx_devices any"
)
# For each program that takes arguments of the form KIND-NUMBER, what its kinds' rows are called.
KINDS = {
    "messages": {
        "latency": "latency, {size}",
        "rewritten": "latency with buffers rewritten, {size}",
        "strided": "latency of a vector of 64 B blocks, {size}",
        "window": "each message in a window of 64, {size}",
        "barrier": "barrier",
        "allreduce": "allreduce, {size}",
        "bcast": "broadcast, {size}",
        "announce": "broadcast and barrier, {size}",
        "alltoall": "alltoall, {size}",
        "shuffle": "alltoall with buffers rewritten, {size}",
    },
    "windows": {
        prefix + kind: f"{window} window, {row}"
        for prefix, window in (("", "allocated"), ("created_", "created"))
        for kind, row in {
            "put": "put and flush, {size}",
            "get": "get and flush, {size}",
            "accumulate": "accumulate and flush, {size}",
            "fetch": "fetch-and-add and flush",
            "fence": "put and fence, {size}",
        }.items()
    },
    "datatypes": {
        "face": "a face of a cube of edge {number}",
        "indexed": "{number:,} indexed blocks",
        "structs": "{number:,} structs",
        "transposed": "a transposed matrix of edge {number}",
        "vector": "256 KiB in blocks of {size}",
    },
    "threads": {
        "exchange": "each exchange of {number} threads",
        "query": "each `MPI_Comm_rank` of {number} threads",
        "blocked": "an exchange beside blocked threads, {number}",
    },
    "files": {
        "write_all": "collective write, blocks of {size}",
        "read_all": "collective read, blocks of {size}",
        "write": "independent write, blocks of {size}",
        "read": "independent read, blocks of {size}",
    },
}
OVERLAP_ROWS = {
    "exchange": "in MPI, 16 MiB exchange, 80 ms away",
    "iallreduce": "in MPI, 16 MiB Iallreduce, 80 ms away",
    "arrival": "arrival of 1 MiB, sender 80 ms away",
    "short": "step of 0.1 ms on every core, 4 KiB halo",
    "long": "step of 5 ms on every core, 256 KiB halo",
}
HEAD_ROWS = {"memory": "memory (KiB)", "cpu": "CPU", "bytes": "bytes", "descriptors": "descriptors"}


@dataclass(frozen=True)
class Suite:
    measure: Callable[[Mpi], Values]
    bare: Callable[[str], Values] | None = None  # takes the path of bare.c's program
    hosts: int = 0
    source: str = "job.c"  # of the program that it runs
    most_rounds: int = 1000
    needs_root: bool = False
    program: str = ""  # someone else's, which may not be installed
    bare_is_peer: bool = False  # `bare` runs another launcher, with which Muster is compared


def size_name(count: int) -> str:
    unit, name = next(u for u in ((MIB, "MiB"), (KIB, "KiB"), (1, "B")) if count >= u[0])
    return f"{count // unit} {name}"


def row_name(place: str, kind: str, count: int, program: str = "messages") -> str:
    return f"{place}: " + KINDS[program][kind].format(size=size_name(count), number=count)


def measured(command: list[str]) -> Values:
    rows = [line.split() for line in run(command).splitlines()]
    return {row[1]: float(row[2]) for row in rows if row[:1] == ["measured"]}


def microseconds(command: list[str]) -> float:
    start = time.perf_counter()
    run(command)
    return (time.perf_counter() - start) * 1e6


def steps(
    program: str, place: str, layout: Layout, fabric: str = "", /, **sizes: tuple[int, ...]
) -> Suite:
    rows = {f"{kind}-{n}": row_name(place, kind, n, program) for kind in sizes for n in sizes[kind]}

    def named(values: Values) -> Values:
        parts = ((name.partition("/"), value) for name, value in values.items())
        return {rows[name] + slash + state: value for (name, slash, state), value in parts}

    def measure(mpi: Mpi) -> Values:
        if fabric and mpi.family != MUSTER and mpi.name != "Open MPI 4":
            return {}
        command = mpi.command(layout, program)
        if fabric:  # both take the same options, and so use the same provider or UCX transport
            options = f"--allow-run-as-root -H n1,n2 --bind-to none {fabric}".split()
            command = [LAB, "run", *mpi.mpirun, *options, command[-1]]
        with tempfile.NamedTemporaryFile() as line:
            line.truncate(4 * KIB)
            probe = ["--line", line.name] if layout.ranks == 2 else []
            return named(measured([*command, *probe, *rows]))

    def bare(path: str) -> Values:
        names = [name for name in rows if name.startswith("latency")]
        return named(measured([path, "tcp" if layout.hosts else "shm", *names]))

    has_bare = "latency" in sizes and not fabric
    return Suite(measure, bare if has_bare else None, layout.hosts, f"{program}.c")


messages = partial(steps, "messages")


def many_ranks() -> Suite:
    sizes = {"barrier": (1,), "allreduce": (8,), "announce": (MIB,), "alltoall": (32 * KIB,)}
    suite = messages("32 ranks", Layout(32), **sizes)

    def measure(mpi: Mpi) -> Values:
        """MPICH spins, so that it takes minutes where the ranks outnumber the cores."""
        is_hopeless = mpi.family == "MPICH" and Layout(32).is_oversubscribed
        return {} if is_hopeless else suite.measure(mpi)

    return replace(suite, measure=measure)


def threads() -> Suite:
    layout = Layout(2, has_threads=True)
    suite = steps("threads", "Threads", layout, exchange=(4,), query=(4,), blocked=(1,))

    def measure(mpi: Mpi) -> Values:
        """The peers' threads spin, and can take minutes where they outnumber the cores."""
        is_hopeless = mpi.family != MUSTER and Layout(8).is_oversubscribed
        return {} if is_hopeless else suite.measure(mpi)

    return replace(suite, measure=measure)


def whole_job(row: str, layout: Layout, program: str = "job", most_rounds: int = 1000) -> Suite:
    def bare(path: str) -> Values:
        logins = f"for i in $(seq {layout.hosts}); do ssh n$i true & done; wait"
        spawn = (
            [LAB, "run", "sh", "-c", logins] if layout.hosts else [path, "spawn", str(layout.ranks)]
        )
        return {row: microseconds(spawn)}

    def measure(mpi: Mpi) -> Values:
        return {row: microseconds(mpi.command(layout, program))}

    if program == "poisson":
        return Suite(measure, source="../examples/poisson.c")
    return Suite(measure, bare, layout.hosts, most_rounds=most_rounds)


def debian_peers(muster: Mpi) -> list[Mpi]:
    folders = muster.folder.parent
    return [
        Mpi(f"{family} 4", family, [], [mpirun], folders / f"{family} 4".replace(" ", "-"))
        for family, mpirun in (("Open MPI", "mpirun.openmpi"), ("MPICH", "mpirun.mpich"))
    ]


def peer_jobs(muster: Mpi) -> Suite:
    def measure(mpi: Mpi) -> Values:
        """Muster's column has its launcher, with the peer's program and options."""
        pairs = [(peer, muster) for peer in peers] if mpi == muster else [(mpi, mpi)]
        return {
            f"A job of {peer.name}, under each launcher": microseconds(
                replace(peer, mpirun=launcher.mpirun).command(PAIR, "job")
            )
            for peer, launcher in pairs
            if peer.name in [known.name for known in peers] and peer.folder.is_dir()
        }

    peers = debian_peers(muster)
    return Suite(measure)


def fronts(muster: Mpi) -> Suite:
    """Runs the same source on Muster's library, as built by Muster and by each of Debian's MPIs."""
    native = messages("", PAIR, latency=(8,), window=(8,))

    def measure(mpi: Mpi) -> Values:
        if mpi != muster:
            return {}
        swapping = replace(mpi, mpirun=[*mpi.mpirun, "--library", "muster"])
        builds = {"Native ABI": mpi} | {
            f"{peer.family}'s ABI": replace(swapping, folder=peer.folder)
            for peer in debian_peers(muster)
            if peer.folder.is_dir()
        }
        times = {abi: native.measure(builds[abi]) for abi in random.sample([*builds], len(builds))}
        values = {abi + row: value for abi in builds for row, value in times[abi].items()}
        base = times.pop("Native ABI")
        # The machine drifts less between neighbouring runs than between the rounds.
        return values | {
            f"{abi} over native{row.replace(APART, ', separate caches')}": value / base[row]
            for abi in sorted(times)
            for row, value in times[abi].items()
            if row in base and not row.endswith(MOVED)
        }

    return Suite(measure, source=native.source)


def whole_run(solver: Solver, ranks: int) -> Suite:
    def measure(mpi: Mpi) -> Values:
        if mpi.family != MUSTER and mpi.name != solver.peer:
            return {}
        return {f"{solver.name}, {ranks} ranks": solver.microseconds(mpi, Layout(ranks))}

    rounds = 3 if Layout(ranks).is_oversubscribed else 5
    return Suite(measure, most_rounds=rounds, program=solver.command[0])


def failure(mpi: Mpi) -> Values:
    with tempfile.NamedTemporaryFile("r") as death:
        output = run(mpi.command(TWO_HOSTS, "job", "failure", death.name), should_fail=True)
        ended_at = time.monotonic()
        if not (died_at := death.read()):
            raise RuntimeError(output)
    return {"From a rank's death to the end of the job": (ended_at - float(died_at)) * 1e6}


def restart(muster: Mpi) -> Suite:
    """Both launchers run one script on two ranks in the lab, from which nothing can call out."""
    scripts = {
        "shell": ["bash", str(SOURCE / "dies_once.bash")],
        "Python": [sys.executable, "-IS", str(SOURCE / "dies_once.py")],
    }

    def delay(command: list[str]) -> float:
        with tempfile.TemporaryDirectory() as folder:
            run([LAB, "run", *command, folder])
            times = {path.name: float(path.read_text()) for path in Path(folder).iterdir()}
        return (max(times["restarted.0"], times["restarted.1"]) - times["died"]) * 1e6

    def timed(launcher: list[str]) -> Values:
        return {
            f"From a rank's death to all ranks running again, {name}": delay(
                [*launcher, "--max-restarts", "1", *script]
            )
            for name, script in scripts.items()
        }

    def measure(mpi: Mpi) -> Values:
        return timed([*mpi.mpirun, "-n", "2", "--torch-env"]) if mpi == muster else {}

    def under_torchrun(_: str) -> Values:
        return timed(["torchrun", "--standalone", "--nproc-per-node", "2", "--no-python"])

    return Suite(measure, under_torchrun, hosts=1, program="torchrun", bare_is_peer=True)


def spawn(mpi: Mpi) -> Values:
    if mpi.name == "MPICH 4":  # Debian's build, on UCX, cannot spawn.
        return {}
    options = []  # Hydra fails to spawn if it is given -bind-to.
    if mpi.family == "Open MPI":  # It takes the options for five ranks, and needs TCP between jobs.
        options = [word.replace("vader", "vader,tcp") for word in mpi.options(Layout(5))[2:]]
        options += ["--mca", "btl_tcp_if_include", "lo"]
    command = [*mpi.mpirun, "-n", "1", *options, str(mpi.folder / "job"), "spawn"]
    return {"Spawning 4 ranks and merging with them": measured(command)["spawn"]}


def profile(muster: Mpi) -> Suite:
    """Measures what --profile adds to a call."""
    rows = {"nobody": "`MPI_Send` to `MPI_PROC_NULL`", "self": "Each call of a message to self"}

    def measure(mpi: Mpi) -> Values:
        if mpi.family != MUSTER:
            return {}
        off = measured(mpi.command(PAIR, "calls"))
        values = {f"{rows[row]} (ns)": off[row] * 1000 for row in rows}
        if mpi != muster:  # An earlier version may lack the option.
            return values
        on = measured(replace(mpi, mpirun=[*mpi.mpirun, "--profile"]).command(PAIR, "calls"))
        return values | {
            f"{rows[row]}, added by `--profile` (ns)": (on[row] - off[row]) * 1000 for row in rows
        }

    return Suite(measure, source="calls.c")


def memory(mpi: Mpi) -> Values:
    resident = measured(mpi.command(PAIR, "job", "memory"))["resident"]
    return {"Resident memory of a rank after init (KiB)": resident}


def idle(mpi: Mpi) -> Values:
    values = measured(mpi.command(PAIR, "job", "idle"))
    return {
        "CPU of a rank that is blocked for a second (%)": values["idle"],
        "From a send to the waking of a blocked rank": values["waking"],
    }


def overlap(mpi: Mpi) -> Values:
    every_core = max(2, len(os.sched_getaffinity(0)) // 2 * 2)  # two hosts take equal shares
    return {
        f"{place}: {OVERLAP_ROWS[name]}": value
        for place, hosts in (("One host", 0), ("TCP", 2))
        for mode, ranks in (("away", 2), ("compute", every_core))
        for name, value in measured(mpi.command(Layout(ranks, hosts), "overlap", mode)).items()
    }


@contextlib.contextmanager
def one_cpu_quota() -> Iterator[Path]:
    """Gives the file that a process writes its id in, to be held to one CPU's time."""
    version_1 = Path("/sys/fs/cgroup/cpu")
    group = (version_1 if version_1.is_dir() else version_1.parent) / f"muster-bench-{os.getpid()}"
    group.mkdir()
    try:
        (group / ("cpu.cfs_quota_us" if version_1.is_dir() else "cpu.max")).write_text("100000")
        yield group / "cgroup.procs"
    finally:
        group.rmdir()


def quota(mpi: Mpi) -> Values:
    with one_cpu_quota() as members:
        enter = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(members)]
        step = measured([*enter, *mpi.command(PAIR, "job", "uneven")])["uneven"]
    return {"One rank's 1 ms step while another waits, with a quota of one CPU": step}


def growth(mpi: Mpi) -> Values:
    """Measures Muster alone, to compare the cost of many objects with that of a tenth as many."""
    if mpi.family != MUSTER:
        return {}
    mpi.build("job.c")
    values = {
        "{1} {0}".format(*name.split("-")).replace("_", " "): value
        for name, value in measured(mpi.command(PAIR, "growth")).items()
    }
    for ranks in (25, 250):
        weights = measured(mpi.command(Layout(ranks), "job", "memory"))
        values[f"KiB a rank after init, of {ranks}"] = weights["share"]
        values[f"KiB a rank after an alltoall, of {ranks}"] = weights["share-after"]
        values[f"Time a rank, of {ranks}"] = microseconds(mpi.command(Layout(ranks), "job")) / ranks
    return values


def head_cost(job: str, hosts: int, slots: int, program: str, *arguments: str) -> Suite:
    """Measures Muster's mpirun alone, on so many hosts and on a tenth as many."""

    def measure(mpi: Mpi) -> Values:
        if mpi.name != MUSTER:  # A baseline may need more memory than the machine has.
            return {}
        watcher = [LAB, "run", sys.executable, str(SOURCE / "head_cost.py")]
        command = [str(slots), *mpi.mpirun, str(mpi.folder / program), *arguments]
        few, many = (measured([*watcher, str(count), *command]) for count in (hosts // 10, hosts))
        return {
            f"Head's {row}, {job}, {case}": value
            for name, row in HEAD_ROWS.items()
            for case, value in (
                (f"{hosts // 10} hosts", few[name]),
                (f"{hosts} hosts", many[name]),
                ("factor", many[name] / few[name]),
            )
        }

    return Suite(measure, hosts=1, source=f"{program}.c", most_rounds=3)


def all_suites(muster: Mpi) -> dict[str, Suite]:
    usual, longer = (8, 4 * KIB, 64 * KIB, MIB), (8, 4 * KIB, 64 * KIB, 4 * MIB)
    every = tuple(1 << power for power in range(27))
    ends = (8, 4 * MIB)
    cores = len(os.sched_getaffinity(0))
    accesses = {
        "put": (8, MIB),
        "get": (8, MIB),
        "accumulate": (MIB,),
        "fetch": (8,),
        "fence": (8,),
    }
    created = {f"created_{kind}": sizes for kind, sizes in accesses.items()}
    types = {"face": (128,), "indexed": (50_000,), "structs": (20_000,), "transposed": (512,)}
    blocks = (8, 512, MIB)
    return {
        "job": whole_job("Whole job: 2 ranks", PAIR),
        "job-64": whole_job("Whole job: 64 ranks", Layout(64), most_rounds=3),
        "job-128": whole_job("Whole job: 128 hosts", Layout(128, hosts=128), most_rounds=3),
        "launch": whole_job("Starting 4 x `/bin/true`", Layout(4), "/bin/true"),
        "peer-jobs": peer_jobs(muster),
        "spawn": Suite(spawn),
        "failure": Suite(failure, hosts=2),
        "restart": restart(muster),
        "shm": messages(
            "Shared memory", PAIR, latency=usual, rewritten=usual, window=(8, MIB), strided=(MIB,)
        ),
        "collectives": messages(
            "One host",
            PAIR,
            allreduce=(8, 64 * KIB, 4 * MIB),
            bcast=longer,
            alltoall=longer,
            shuffle=longer[2:],
        ),
        "oversubscribed": messages("8 ranks", Layout(8), allreduce=(8,)),
        "many-ranks": many_ranks(),
        "threads": threads(),
        "windows": steps("windows", "One host", PAIR, **accesses, **created),
        "tcp-windows": steps("windows", "TCP", TWO_HOSTS, **accesses),
        "datatypes": steps("datatypes", "One host", PAIR, **types),
        "tcp-datatypes": steps("datatypes", "TCP", TWO_HOSTS, **types),
        "files": replace(
            steps("files", "Files", PAIR, write_all=blocks, read_all=blocks), most_rounds=5
        ),
        "tcp": messages(
            "TCP", TWO_HOSTS, latency=usual, window=(8,), allreduce=longer, bcast=longer
        ),
        "tcp-8": replace(
            messages("TCP, 4 hosts of 2", Layout(8, hosts=4), allreduce=longer, bcast=longer),
            most_rounds=7,
        ),
        "ofi": messages(
            "libfabric", TWO_HOSTS, OVER_OFI, latency=usual, window=(8,), allreduce=ends
        ),
        "ucx": messages("UCX", TWO_HOSTS, OVER_UCX, latency=usual, window=(8,), allreduce=ends),
        "overlap": Suite(overlap, hosts=2, source="overlap.c"),
        "solver": whole_job("Whole job: `examples/poisson.c`", PAIR, "poisson"),
        "fronts": fronts(muster),
        "profile": profile(muster),
        **{
            name + suffix: whole_run(solver, ranks)
            for name, solver in SOLVERS.items()
            for suffix, ranks in (("", cores), ("-oversubscribed", 2 * cores))
        },
        "memory": Suite(memory, most_rounds=3),
        "idle": Suite(idle, most_rounds=3),
        "quota": Suite(quota, most_rounds=3, needs_root=True),
        "growth": Suite(growth, source="growth.c", most_rounds=5),
        "head": head_cost("1 rank a host", 2000, 1, "job", "ring"),
        "head-keys": head_cost("64 keys a host", 2000, 1, "keys", "64"),
        "head-ranks": head_cost("64 ranks a host", 40, 64, "job", "ring"),
        "sizes": replace(messages("Shared memory, by size", PAIR, latency=every), most_rounds=7),
        "tcp-sizes": replace(messages("TCP, by size", TWO_HOSTS, latency=every), most_rounds=5),
        "collective-sizes": replace(
            messages("One host, by size", PAIR, allreduce=every[3:], bcast=every, alltoall=every),
            most_rounds=3,
        ),
    }
