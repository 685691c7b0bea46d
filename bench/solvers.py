"""Debian's prebuilt programs, with inputs that take a few seconds, and their correct results."""

import math
import re
import sysconfig
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from contenders import MUSTER, SOURCE, Layout, Mpi, run

INPUTS = SOURCE.parent / "tests/apps/prebuilt"
SCALAPACK = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/scalapack"
# The tester's memory is fixed and small, so it solves many small systems.
LU_ORDERS = range(410, 610, 10)
LU_INPUT = """'LU'
'bench'
'LU.out'
6 write to stdout
{count}
{orders} rows
{orders} columns
4
16 24 32 48 in a block
1
1 right-hand side
1
1 in a block
1
{rows} rows of ranks
{columns} columns of ranks
1.0 largest residual
F no iterative refinement
"""


@dataclass(frozen=True)
class Solver:
    name: str
    peer: str  # the MPI that it was built for
    command: list[str]
    success: str  # a pattern that only the output of a correct run has
    own_settings: list[str] = field(default_factory=list)  # variables that the peer needs

    def microseconds(self, mpi: Mpi, layout: Layout) -> float:
        """Times one whole run, on Muster's library if that is the MPI."""
        is_ours = mpi.family == MUSTER
        launcher = [*mpi.mpirun, *mpi.options(layout), *(["--library", "muster"] * is_ours)]
        settings = ["OMP_NUM_THREADS=1", *([] if is_ours else self.own_settings)]
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), layout.ranks)
            start = time.perf_counter()
            output = run(["env", "-C", folder, *settings, *launcher, *self.command])
            elapsed = time.perf_counter() - start
            output += "".join(path.read_text() for path in Path(folder).glob("hpccoutf.txt"))
        if not re.search(self.success, output):
            raise RuntimeError(f"{self.name} gave a wrong result: {output[-1000:]}")
        return elapsed * 1e6


def write_inputs(folder: Path, ranks: int) -> None:
    """Most are the tests' inputs, made larger. The grid of ranks is as square as it can be."""
    for name, small, large in ("silicon.in", "4 4 4", "8 8 8"), ("water.nw", "6-31g*", "cc-pvtz"):
        (folder / name).write_text((INPUTS / name).read_text().replace(small, large))
    rows = max(n for n in range(1, math.isqrt(ranks) + 1) if ranks % n == 0)
    columns = ranks // rows
    orders = " ".join(map(str, LU_ORDERS))
    text = LU_INPUT.format(count=len(LU_ORDERS), orders=orders, rows=rows, columns=columns)
    (folder / "LU.dat").write_text(text)
    lines = (INPUTS / "hpccinf.txt").read_text().splitlines()
    lines[5], lines[10], lines[11] = "1700", str(rows), str(columns)
    (folder / "hpccinf.txt").write_text("\n".join(lines) + "\n")


SOLVERS = {
    "hpcc": Solver("HPC Challenge", "Open MPI 4", ["hpcc"], r"\nSuccess=1\n"),
    "espresso": Solver(
        "Quantum ESPRESSO",
        "Open MPI 4",
        ["pw.x", "-in", "silicon.in"],
        r"! +total energy += +-15\.847580",
    ),
    "nwchem": Solver(
        "NWChem",
        "MPICH 4",
        ["nwchem.mpich", "water.nw"],
        r"Total DFT energy = +-76\.461231",
        ["ARMCI_USE_WIN_ALLOCATE=0"],  # or else its results on MPICH 4.0 are wrong
    ),
    "scalapack": Solver(
        "ScaLAPACK's LU",
        "Open MPI 4",
        [f"{SCALAPACK}/openmpi-tests/xdlu"],
        f" {4 * len(LU_ORDERS)} tests completed and passed",
    ),
}
