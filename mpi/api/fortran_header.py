"""Writes mpif.h, whose constants are read from mpi.h.

To be valid in both fixed and free form, a statement stays within columns 7 to 72 of one line.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from fortran_entries import routines
from fortran_kinds import FORTRAN_KINDS
from table import Function

C_HEADER = Path(__file__).parent.parent / "include" / "mpi.h"
# Matches the value of a macro in mpi.h, such as 3, (-1) or ((MPI_Comm)0x101).
CAST_AND_NUMBER = re.compile(r"^\(?(?:\(([\w *]+)\))?(-?\d\w*)\)?$")

# The library recognises these variables by address, so /muster_special/ must match the list in
# mpi/fortran/sentinels.h.
ONLY_IN_FORTRAN = """\
integer, parameter :: MPI_INTEGER_KIND = 4, MPI_ADDRESS_KIND = 8
integer, parameter :: MPI_OFFSET_KIND = 8, MPI_COUNT_KIND = 8
logical, parameter :: MPI_SUBARRAYS_SUPPORTED = .false.
logical, parameter :: MPI_ASYNC_PROTECTS_NONBLOCKING = .false.
integer :: MPI_BOTTOM, MPI_IN_PLACE, MPI_BUFFER_AUTOMATIC
integer :: MPI_UNWEIGHTED(1), MPI_WEIGHTS_EMPTY(1)
integer :: MPI_STATUS_IGNORE(MPI_STATUS_SIZE)
integer :: MPI_STATUSES_IGNORE(MPI_STATUS_SIZE, 1)
integer :: MPI_ERRCODES_IGNORE(1)
character :: MPI_ARGV_NULL(1), MPI_ARGVS_NULL(1, 1)
common /muster_special/ MPI_BOTTOM, MPI_IN_PLACE
common /muster_special/ MPI_BUFFER_AUTOMATIC
common /muster_special/ MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY
common /muster_special/ MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE
common /muster_special/ MPI_ERRCODES_IGNORE
common /muster_special_text/ MPI_ARGV_NULL, MPI_ARGVS_NULL"""


def constants() -> Iterator[str]:
    """Yields the declarations that mpif.h and the module share."""
    text = C_HEADER.read_text(encoding="utf-8")
    macros: dict[str, str] = dict(re.findall(r"^#define (MPI_(?!T_)\w+) (.+)", text, re.MULTILINE))
    extensions = C_HEADER.with_name("mpi_extensions.h").read_text(encoding="utf-8")
    macros |= dict(re.findall(r"^#define (MPI_[A-Z_]+) (.+)", extensions, re.MULTILINE))
    offsets = []  # these must come after the declaration of MPI_OFFSET_KIND
    for name, definition in macros.items():
        cast, digits = CAST_AND_NUMBER.findall(macros.get(definition, definition))[0]
        value = int(digits, 0)
        if cast.endswith("_function *"):
            yield f"external :: {name}"
        elif cast == "MPI_Offset":
            offsets += [f"integer(MPI_OFFSET_KIND) :: {name}", f"parameter ({name} = {value})"]
        elif "*" not in cast:  # special addresses are variables, in ONLY_IN_FORTRAN
            value -= name.startswith("MPI_MAX_")  # no room is needed for a terminator
            value += name in ("MPI_F_SOURCE", "MPI_F_TAG", "MPI_F_ERROR")  # indices start at 1
            yield f"integer, parameter :: {name.replace('MPI_F_', 'MPI_')} = {value}"
    yield from ONLY_IN_FORTRAN.splitlines()
    yield from offsets


def mpif_h(functions: list[Function]) -> Iterator[str]:
    """Yields the lines of mpif.h. It declares only the routines that return a value."""
    lines = list(constants())
    for routine in routines(functions):
        if routine.result:
            for name in (f"MPI_{routine.function.name}", f"PMPI_{routine.function.name}"):
                lines += [FORTRAN_KINDS[routine.result].fortran.format(p=name), f"external {name}"]
    return (" " * 6 + line for line in lines)
