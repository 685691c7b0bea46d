"""A test for which mpi-pytest starts mpiexec, which finds its hosts in a setting."""

import os

import pytest
from mpi4py import MPI


@pytest.mark.parallel(3)
def test_ranks_span_hosts() -> None:
    assert MPI.Get_library_version().startswith(os.environ["EXPECTED_LIBRARY"])
    assert MPI.COMM_WORLD.allgather(MPI.Get_processor_name()) == ["n1", "n1", "n2"]
