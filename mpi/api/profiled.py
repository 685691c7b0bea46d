"""Says what --profile and --trace record of each call. The helpers in C are in profiled.h."""

import re

from table import Function

POLLS = r"Test(all|any|some)?|Im?probe|Win_test|Parrived|Request_get_status.*"
BLOCKING_RECEIVES = ("Recv", "Mrecv")
PEERS = ("dest", "source", "root", "target_rank")


def is_profiled(function: Function) -> bool:
    """Leaves out the queries that take no lock, and the calls that need no running MPI."""
    skips = function.returns or function.flags & {"anytime", "lock_free"}
    return not skips or function.name == "Finalize"


def name_of(function: Function) -> str:
    """A _c twin counts as the call that it widens."""
    return function.name.removesuffix("_c") if function.large else function.name


def numbers(functions: list[Function]) -> str:
    """Returns the C that gives each profiled call a number."""
    names = dict.fromkeys(name_of(function) for function in functions if is_profiled(function))
    return (
        "enum {\n" + "".join(f"    CALL_{name},\n" for name in names) + "    CALL_COUNT\n};\n"
        '_Static_assert(CALL_COUNT <= (int)PROFILE_CALLS, "a record has a count for each call");'
    )


def bytes_of(function: Function) -> str:
    """Returns an expression for the size of the first buffer that the row describes.

    In a collective, that is what this rank contributes, or else what it gets from the root.
    """
    name = name_of(function).lower()
    data = [f"profiled_bytes({d})" for d in re.findall(r"data_from_args\(.*?\)", function.call)]
    layouts = re.findall(r"BUFFER_LAYOUT_\w+\(.*?\)", function.call)
    if name.endswith("_init") or name_of(function) in BLOCKING_RECEIVES:
        return "0"
    if "neighbor_alltoall" in name:
        count = "comm->topology ? comm->topology->destinations.count : 0"
        return f"profiled_blocks({layouts[0]}, 0, {count})"
    if "alltoall" in name:
        layout = f"sendbuf == MPI_IN_PLACE ? {layouts[1]} : {layouts[0]}"
        return f"profiled_blocks({layout}, 0, comm->remote.size)"
    if "reduce_scatter" in name:
        return f"profiled_blocks({layouts[0]}, 0, comm->local.size)"
    if re.match("i?allgather", name):
        own = f"profiled_blocks({layouts[0]}, comm->local.rank, !comm_is_inter(comm))"
        return f"sendbuf == MPI_IN_PLACE ? {own} : {data[0]}"
    if rooted := re.match("i?(gather|scatter)", name):
        buffer = "sendbuf" if rooted[1] == "gather" else "recvbuf"
        own = f"profiled_blocks({layouts[0]}, comm->local.rank, root == comm->local.rank)"
        return f"{buffer} == MPI_IN_PLACE && !comm_is_inter(comm) ? {own} : {data[0]}"
    return data[0] if data else "0"


def profiled_call(function: Function) -> str:
    """Returns the row's call, with the profiler's hooks around it, in the syntax of api.txt."""
    if not is_profiled(function):
        return function.call
    name = name_of(function)
    peer = next((p.name for p in function.parameters if p.name in PEERS), "MPI_ANY_SOURCE")
    is_poll = str(bool(re.fullmatch(POLLS, name))).lower()
    before = (
        f'profile_begin_call(CALL_{name}, "MPI_{name}", {is_poll}, {peer}, {bytes_of(function)})'
    )
    after = "profile_end_call()"
    if name in BLOCKING_RECEIVES:
        before = f"(status = profiled_status(status), {before})"
        after = "profiled_end_receive(rc, status)"
    return f"PROFILED({before}, {function.call}, {after})"
