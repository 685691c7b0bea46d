"""A test for which mpi-pytest starts mpiexec, with options that it picks by the library's name."""

import pytest
from mpi4py import MPI


@pytest.mark.parallel(3)
def test_ranks_are_on_muster() -> None:
    names = MPI.COMM_WORLD.allgather(MPI.Get_library_version().split()[0])
    assert names == ["Muster"] * 3
