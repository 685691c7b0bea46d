"""The MPIs that are compared, with their best fair settings, and how to run one."""

import os
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parent
LAB = str(SOURCE.parent / "tests/lab/ssh-lab")
TIME_LIMIT = 120
MUSTER = "Muster"
BARE = "No MPI"
BASELINE = "Baseline"


@dataclass(frozen=True)
class Layout:
    ranks: int
    hosts: int = 0  # of the lab; with none, the job is local
    has_threads: bool = False  # which would take turns to spin if their rank were bound to a core

    @property
    def is_oversubscribed(self) -> bool:
        return self.ranks > len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Mpi:
    name: str
    family: str
    mpicc: list[str]
    mpirun: list[str]
    folder: Path  # of its programs

    def options(self, layout: Layout) -> list[str]:
        """Peers load only the transports in use. They bind, or yield when oversubscribed."""
        each = layout.ranks // max(layout.hosts, 1)
        hosts = ",".join(f"n{host + 1}:{each}" for host in range(layout.hosts))
        is_unbound = layout.hosts or layout.is_oversubscribed or layout.has_threads
        binding = "none" if is_unbound else "core"
        words = f"-n {layout.ranks}"
        if self.family == "Open MPI":
            words += f" --allow-run-as-root --mca pml ob1 --bind-to {binding}"
            # This undoes Debian's ban on pt2pt, without which Open MPI 4 has no windows over TCP.
            # Windows on UCX's TCP would be the fastest in no row.
            words += " --mca osc ^ucx" if hosts else " --mca btl self,vader"
            if layout.is_oversubscribed:
                words += " --oversubscribe --mca mpi_yield_when_idle 1"
        if self.family == "MPICH":
            # The lab's hosts share a kernel, so UCX would otherwise use shared memory between them.
            words += f" -bind-to {binding}" + (" -genv UCX_TLS tcp,self" if hosts else "")
        return [*words.split(), *(["-host", hosts] if hosts else [])]

    def build(self, source: str) -> None:
        path = SOURCE / source
        if not (program := self.folder / path.stem).exists():
            run([*self.mpicc, "-O2", "-pthread", str(path), "-o", str(program), "-lm"])

    def command(self, layout: Layout, program: str, *arguments: str) -> list[str]:
        lab = [LAB, "run"] if layout.hosts else []
        return [*lab, *self.mpirun, *self.options(layout), str(self.folder / program), *arguments]


def muster_in(prefix: Path, name: str, folder: Path) -> Mpi:
    return Mpi(name, MUSTER, [f"{prefix}/bin/mpicc"], [f"{prefix}/bin/mpirun"], folder / name)


def installed_peers(conda: Path, folder: Path) -> list[Mpi]:
    def conda_cc(name: str) -> list[str]:
        compiler = ["env", "OMPI_CC=cc", "MPICH_CC=cc", f"{conda}/{name}/bin/mpicc"]
        return [*compiler, f"-Wl,-rpath,{conda}/{name}/lib"]

    rows = [
        ("Open MPI 4", "Open MPI", ["mpicc.openmpi"], "mpirun.openmpi"),
        ("Open MPI 5", "Open MPI", conda_cc("ompi5"), f"{conda}/ompi5/bin/mpirun"),
        ("MPICH 4", "MPICH", ["mpicc.mpich"], "mpirun.mpich"),
        ("MPICH 5", "MPICH", conda_cc("mpich5"), f"{conda}/mpich5/bin/mpiexec"),
    ]
    return [
        Mpi(name, family, mpicc, [mpirun], folder / name.replace(" ", "-"))
        for name, family, mpicc, mpirun in rows
        if shutil.which(mpirun) and shutil.which(mpicc[0])
    ]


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
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as reason:
            os.killpg(process.pid, signal.SIGTERM)  # so that a launcher ends its ranks
            try:
                process.communicate(timeout=15)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
            if isinstance(reason, KeyboardInterrupt):
                raise
            raise RuntimeError(f"no result in {TIME_LIMIT} s") from None
    if (process.returncode != 0) != should_fail:
        raise RuntimeError(output.strip()[-1000:] or f"exit status {process.returncode}")
    return output
