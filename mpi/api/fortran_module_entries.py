"""Writes the entry points that only the modules call.

These have an optional ierror, and take choice buffers as descriptors (mpi/fortran/choice.h). Each
goes on to the entry point that mpif.h would call, or to a static one if there is no such thing.
"""

import re
from collections.abc import Iterator

from fortran_entries import Routine, body_of, definition, routines
from fortran_header import SIZEOF_TYPES, sizeof_forms
from fortran_kinds import ANYTHING
from table import Function, Parameter, parse_row

NOT_IN_THE_TABLE = """\
Status_f2f08 f_status:status f08_status:status_out -> muster_copy_status
Status_f082f f08_status:status f_status:status_out -> muster_copy_status
F_sync_reg buf:outbuf -> pmpi_f_sync_reg_"""
NOT_IN_F08 = re.compile(r"T_.*|.*_(toint|fromint)|Attr_.*|Keyval_.*")

# How a call treats an array section with gaps. The first pattern that fits its name decides.
USES = {
    "ADDRESS": r"Get_address|Free_mem|F_sync_reg|Win_detach|Buffer_attach|.*_buffer|.*_end",
    "CONTIGUOUS": r"Win_create|Win_attach|Fetch_and_op|Compare_and_swap",
    "COPY": r"File_.*|Pack.*|Unpack.*|Reduce_local",
    "DATATYPE": r".*",
}


def module_routines(functions: list[Function], is_f08: bool) -> list[Routine]:
    """Returns the routines that a module has."""
    functions = functions + [f for row in NOT_IN_THE_TABLE.splitlines() for f in parse_row(row)]
    if not is_f08:
        return routines(functions)

    def is_distinct(function: Function) -> bool:
        """Addresses and large counts have one kind, so a generic name cannot tell those apart."""
        wider = [p.kind.c for p in function.all_parameters if p.kind.large]
        return not function.large or not all("MPI_Aint" in c for c in wider)

    return [
        Routine(f, True) for f in functions if not NOT_IN_F08.fullmatch(f.name) and is_distinct(f)
    ]


def use_of(routine: Routine) -> str:
    if "collective" in routine.function.flags:
        return "COPY"
    name = routine.function.name.removesuffix("_c")
    return next(use for use, pattern in USES.items() if re.fullmatch(pattern, name))


def is_asynchronous(routine: Routine) -> bool:
    """Whether the standard lets the routine use a buffer's address after it has returned."""
    kinds = {p.kind_name for p in routine.parameters}
    return any(routine.kind_of(p).fortran == ANYTHING for p in routine.parameters) and (
        bool(kinds & {"request_out", "win"})
        or use_of(routine) in ("ADDRESS", "CONTIGUOUS")
        or "_begin" in routine.function.name
    )


def keeps_address(routine: Routine) -> bool:
    """Whether it does so in Muster."""
    return is_asynchronous(routine) and not routine.function.name.startswith("F_sync")


def descriptors(routine: Routine) -> list[Parameter]:
    """Returns the buffers that come as descriptors.

    The mpi module has them only where the compiler's own copy of a section would be wrong.
    At the end of a split collective, it would overwrite what was read.
    """
    is_harmless = use_of(routine) == "ADDRESS" and not routine.function.name.endswith("_end")
    if not routine.is_f08 and (not keeps_address(routine) or is_harmless):
        return []
    return [p for p in routine.parameters if routine.kind_of(p).fortran == ANYTHING]


def is_bind_c(routine: Routine) -> bool:
    """Whether the routine must be BIND(C), or gfortran would pass a temporary copy of a(:)%x.

    No other is, because with BIND(C) gfortran corrupts an allocatable array that is passed as a%x.
    """
    return keeps_address(routine) and bool(descriptors(routine))


def suffix_of(routine: Routine) -> str:
    """Returns what the standard appends to the routine's name to name its entry point."""
    if descriptors(routine):
        return "_f08ts" if routine.is_f08 else "_fts"
    return "_f08" if routine.is_f08 else ""


def count_and_type(routine: Routine, buffer: Parameter) -> tuple[str, str]:
    """Returns the names of the arguments that describe a buffer. One that it lacks is empty."""
    count = ""
    for p in routine.parameters[routine.parameters.index(buffer) :]:
        if p.name.endswith("size"):
            return p.name, ""
        if p.name.endswith("type"):
            return count, p.name
        count = p.name if p.name.endswith("count") else count
    return "", ""


def forwarding_body(routine: Routine, callee: str) -> Iterator[str]:
    """Yields the statements of an entry point that calls another."""
    names = [p.name for p in routine.parameters]
    arguments = {name: name for name in names} | ({"ierror": "&rc"} if routine.has_ierror else {})
    use, is_collective, buffers = use_of(routine), "collective" in routine.function.flags, []
    for i, buffer in enumerate(descriptors(routine)):
        count, datatype = count_and_type(routine, buffer)
        total = f"*{count}" if count else "1"
        if "partitions" in names:
            total = "(MPI_Count)((uint64_t)*count * *partitions)"
        data = f"{total}, *{datatype}" if datatype else f"{total}, BYTE"
        way = "" if use != "COPY" else "_IN" if buffer.kind_name == "inbuf" else "_INOUT"
        data = "0, BYTE" if is_collective else data
        buffers.append(f"{{ {buffer.name}, SECTION_{use}{way}, {data}, NULL, NULL }}")
        arguments[buffer.name] = f"b[{i}].base"
        if use == "DATATYPE":
            arguments[count] = f"b[{i}].made ? &(__typeof__(*{count})){{ 1 }} : {count}"
            arguments[datatype] = f"&b[{i}].type"
    sizes = [f"{p.name}_size" for p in routine.parameters if routine.kind_of(p).has_hidden_length]
    call = f"{callee}({', '.join([*arguments.values(), *sizes])})"
    if buffers:
        owners = [
            f"*{p.name}" for p in routine.parameters if p.kind_name in ("comm", "win", "file")
        ]
        yield f"struct section_buffer b[] = {{ {', '.join(buffers)} }}"
        name = f'"MPI_{routine.function.name}"'
        yield f"int rc = choice_open({name}, {[*owners, '0'][0]}, b, {len(buffers)})"
        yield f"if (rc == MPI_SUCCESS) {call}"
        holder = "rc ? 0 : *request" if use == "COPY" and "request" in names else "0"
        if "_begin" in routine.function.name:
            holder = f"rc ? 0 : {owners[0]}"
        for i in range(len(buffers)):
            yield f"if (b[{i}].made) muster_section_close(&b[{i}], {holder})"
    else:
        yield from ["int rc", call] if routine.has_ierror else [f"return {call}"]
    if routine.has_ierror:
        yield "if (ierror) *ierror = rc"


def f08_entry(routine: Routine) -> Iterator[str]:
    name, parameters = routine.function.name.lower(), routine.c_parameters()
    is_own = routine.function.large or any(p.kind_name == "buffer_out" for p in routine.parameters)
    callee = f"own_{name}" if is_own and not routine.is_by_hand else f"pmpi_{name}_"
    if name.startswith("status_f"):
        yield definition(f"ENTRY(void, {name}, {parameters})", body_of(routine))
    elif callee.startswith("own_"):
        yield definition(f"static void {callee}({parameters})", body_of(routine))
    else:
        yield f"\n{routine.c_result} {callee}({parameters});"
    macro = "ENTRY_BIND_C(" if is_bind_c(routine) else f"ENTRY({routine.c_result}, "
    heading = f"{macro}{name}{suffix_of(routine)}, {parameters})"
    yield definition(heading, forwarding_body(routine, callee))


def module_entries(functions: list[Function]) -> Iterator[str]:
    """Yields the lines of modules.c."""
    for header in ("choice", "convert", "entry", "peers"):
        yield f'#include "mpi/fortran/{header}.h"'
    yield "#define BYTE CONVERT_C2F(Datatype, MPI_BYTE)"
    for routine in module_routines(functions, is_f08=True):
        yield from f08_entry(routine)
    for size in sorted(set(SIZEOF_TYPES.values())):
        body = iter([f"*size = {size}", "*ierror = MPI_SUCCESS"])
        yield definition(f"static void sizeof_{size}(void *x, int *size, int *ierror)", body)
    for name, declared, _ in sizeof_forms():
        yield f"ENTRY_ALIAS({name.lower()}_, sizeof_{SIZEOF_TYPES[declared]});"
    # MPI_Isend of the mpi module goes on to mpi_isend_, so a profiler that wraps that sees it.
    for routine in filter(descriptors, module_routines(functions, is_f08=False)):
        name, parameters = f"mpi_{routine.function.name.lower()}", routine.c_parameters()
        yield f"\nvoid {name}_({parameters});"
        for attribute, callee in (("__attribute__((weak)) ", name), ("", f"p{name}")):
            heading = f"EXPORTED {attribute}void {callee}_fts({parameters})"
            yield definition(heading, forwarding_body(routine, f"{callee}_"))
