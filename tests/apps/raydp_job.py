"""Runs a RayDP MPI job of four ranks on two nodes. The argument is an mpi_type, or "custom"."""

import os
import sys
import time

import ray
from raydp.mpi import create_mpi_job


def custom_command(context):
    context.add_env("GREETING", "hello")
    hosts, per_host = ",".join(context.hosts), str(context.num_procs_per_node)
    return ["mpirun", "--allow-run-as-root", "--tag-output", "-H", hosts, "-N", per_host]


def add_ranks(context):
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    assert world.rank == context.world_rank
    return (
        f"rank {world.rank}, {context.local_rank} on {context.node_ip}: "
        f"{world.allreduce(world.rank)} from {MPI.Get_library_version().split()[0]}, "
        f"{os.environ.get('GREETING')}"
    )


form = sys.argv[1]
ray.init(address="auto")
job = create_mpi_job(
    job_name=form,
    world_size=4,
    num_cpus_per_process=1,
    num_processes_per_node=2,
    timeout=60,
    mpi_type="openmpi" if form == "custom" else form,
    mpi_script_prepare_fn=custom_command if form == "custom" else None,
)
job.start()
results = job.run(add_ranks)
job.stop()
with open("results", "w") as file:
    print(*results, sep="\n", file=file)

# The test looks for what is left while the driver still lives.
while not os.path.exists("looked"):
    time.sleep(0.1)
