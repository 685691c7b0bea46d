"""Uses a little of each part of MPI through mpi4py. Rank 0 prints what every rank got."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
left, right = (rank - 1) % size, (rank + 1) % size


def ring() -> tuple[int, int, int]:
    status = MPI.Status()
    sending = world.isend(list(range(50_000 * rank)), right, tag=rank)
    received = world.recv(status=status)
    sending.wait()
    return sum(received), status.source, status.tag


def reduce_with_own_operation() -> int:
    def append_digit(earlier: memoryview, later: memoryview, datatype: MPI.Datatype) -> None:
        assert datatype == MPI.INT
        first, second = (
            memoryview(earlier).cast("B").cast("i"),
            memoryview(later).cast("B").cast("i"),
        )
        second[0] = int(f"{first[0]}{second[0]}")

    number = array("i", [rank + 1])
    operation = MPI.Op.Create(append_digit, commute=False)
    world.Allreduce(MPI.IN_PLACE, number, operation)
    operation.Free()
    return number[0]


def put() -> int:
    exposed = array("i", [-1])
    window = MPI.Win.Create(exposed, comm=world)
    window.Fence()
    window.Put(array("i", [rank]), left)
    window.Fence()
    window.Free()
    return exposed[0]


def is_refused() -> bool:
    try:
        world.Send(b"", dest=size)
    except MPI.Exception as error:
        return error.Get_error_class() == MPI.ERR_RANK
    return False


half = world.Split(rank % 2, -rank)
results = ring(), reduce_with_own_operation(), put(), is_refused(), half.allgather(rank)
for line in world.gather(results) or []:
    print(line)
