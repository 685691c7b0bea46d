"""Adds up numbers that dask-mpi's two workers make. Rank 0 is the scheduler, and 1 the client."""

import socket

from dask_mpi import initialize
from distributed import Client
from mpi4py import MPI

initialize(dashboard=False)
with Client() as client:
    client.wait_for_workers(2)
    hosts = client.run(socket.gethostname)
    parts = [client.submit(pow, 10, i, workers=[worker]) for i, worker in enumerate(hosts)]
    total, library = client.submit(sum, parts).result(), MPI.Get_library_version().split()[0]
    print(f"result: {total} on {library} from", *sorted(hosts.values()))
