"""A task farm. It prints the hosts of its workers, of which there is one for each free slot."""

from mpi4py import MPI
from mpi4py.futures import MPIPoolExecutor, get_comm_workers


def square(number):
    return number * number


def hosts():
    return get_comm_workers().allgather(MPI.Get_processor_name())


if __name__ == "__main__":
    with MPIPoolExecutor() as pool:
        assert list(pool.map(square, range(100))) == [n * n for n in range(100)]
        answers = [pool.submit(hosts) for _ in range(pool.num_workers)]
        print("workers on", *answers[0].result())
