"""Writes an HDF5 file from every rank with h5py, and has each rank read what the others wrote.

With the argument "hang", rank 0 leaves out a call that all ranks must make together.
"""

import sys

import h5py
import numpy as np
from mpi4py import MPI

ROWS, COLUMNS = 256, 96
LAYOUTS = {
    "contiguous": {},
    "chunked": {"chunks": (32, 10)},
    "compressed": {"chunks": (32, 10), "compression": "gzip"},
}

world = MPI.COMM_WORLD
values = np.arange(ROWS * COLUMNS, dtype="f8").reshape(ROWS, COLUMNS)


def share(rank: int) -> slice:
    return slice(rank % world.size, None, world.size)


def write(file: h5py.File) -> None:
    own = share(world.rank)
    file.attrs["ranks"] = world.size
    file.create_dataset("independent", values.shape, "f8")[own] = values[own]
    for name, layout in LAYOUTS.items():
        dataset = file.create_dataset(name, values.shape, "f8", **layout)
        with dataset.collective:
            dataset[:, own] = values[:, own]


def check(file: h5py.File) -> None:
    other = share(world.rank + 1)
    assert file.attrs["ranks"] == world.size
    for dataset in file.values():
        assert np.array_equal(dataset[:, other], values[:, other]), dataset.name
        with dataset.collective:
            assert np.array_equal(dataset[other], values[other]), dataset.name


def main() -> None:
    with h5py.File("data.h5", "w", driver="mpio", comm=world) as file:
        if sys.argv[1:] == ["hang"] and world.rank == 0:
            world.recv(source=1, tag=5)
        write(file)
    with h5py.File("data.h5", "r", driver="mpio", comm=world) as file:
        check(file)


if __name__ == "__main__":
    main()
