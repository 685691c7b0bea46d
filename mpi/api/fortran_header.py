"""Writes mpif.h, whose constants are read from mpi.h.

To be valid in both fixed and free form, a statement stays within columns 7 to 72 of one line.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from fortran_entries import routines
from fortran_kinds import FORTRAN_KINDS
from kinds import HANDLES
from table import Function

C_HEADER = Path(__file__).parent.parent / "include" / "mpi.h"
# Matches the value of a macro in mpi.h, such as 3, (-1) or ((MPI_Comm)0x101).
CAST_AND_NUMBER = re.compile(r"^\(?(?:\(([\w *]+)\))?(-?\d\w*)\)?$")

# The library recognises these variables by address, so /muster_special/ must match the list in
# mpi/fortran/sentinels.h.
ONLY_IN_FORTRAN = """\
integer, parameter :: MPI_INTEGER_KIND = 4, MPI_ADDRESS_KIND = 8
integer, parameter :: MPI_OFFSET_KIND = 8, MPI_COUNT_KIND = 8
logical, parameter :: MPI_SUBARRAYS_SUPPORTED = {in_module}
logical, parameter :: MPI_ASYNC_PROTECTS_NONBLOCKING = {in_module}
integer :: MPI_BOTTOM, MPI_IN_PLACE, MPI_BUFFER_AUTOMATIC
integer :: MPI_UNWEIGHTED(1), MPI_WEIGHTS_EMPTY(1)
{statuses}
integer :: MPI_ERRCODES_IGNORE(1)
character :: MPI_ARGV_NULL(1), MPI_ARGVS_NULL(1, 1)
common /muster_special/ MPI_BOTTOM, MPI_IN_PLACE
common /muster_special/ MPI_BUFFER_AUTOMATIC
common /muster_special/ MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY
common /muster_special/ MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE
common /muster_special/ MPI_ERRCODES_IGNORE
common /muster_special_text/ MPI_ARGV_NULL, MPI_ARGVS_NULL"""
STATUSES = """\
integer :: MPI_STATUS_IGNORE(MPI_STATUS_SIZE)
integer :: MPI_STATUSES_IGNORE(MPI_STATUS_SIZE, 1)"""
F08_STATUSES = "type(MPI_Status) :: MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE(1)"
HANDLE_TYPES = [c_type for c_type, _ in HANDLES.values()]
SIZEOF_TYPES = {f"integer({kind})": kind for kind in (1, 2, 4, 8)}
SIZEOF_TYPES |= {f"real({kind})": kind for kind in (4, 8, 16)}
SIZEOF_TYPES |= {f"complex({kind})": 2 * kind for kind in (4, 8, 16)}


def constants(module: str = "") -> Iterator[str]:
    """Yields the declarations of constants for a module, or else for mpif.h."""
    is_f08 = module == "mpi_f08"
    text = C_HEADER.read_text(encoding="utf-8")
    macros: dict[str, str] = dict(re.findall(r"^#define (MPI_(?!T_)\w+) (.+)", text, re.MULTILINE))
    extensions = C_HEADER.with_name("mpi_extensions.h").read_text(encoding="utf-8")
    macros |= dict(re.findall(r"^#define (MPI_[A-Z_]+) (.+)", extensions, re.MULTILINE))
    offsets = []  # these must come after the declaration of MPI_OFFSET_KIND
    for name, definition in macros.items():
        cast, digits = CAST_AND_NUMBER.findall(macros.get(definition, definition))[0]
        value = int(digits, 0)
        if is_f08 and "_function" in cast:
            if cast not in ("MPI_Copy_function *", "MPI_Delete_function *"):  # deprecated
                yield f"procedure({cast[:-2]}) :: {name}"
        elif is_f08 and cast in HANDLE_TYPES:
            yield f"type({cast}), parameter :: {name} = {cast}({value})"
        elif cast.endswith("_function *"):
            yield f"external :: {name}"
        elif cast == "MPI_Offset":
            offsets += [f"integer(MPI_OFFSET_KIND) :: {name}", f"parameter ({name} = {value})"]
        elif "*" not in cast:  # special addresses are variables, in ONLY_IN_FORTRAN
            value -= name.startswith("MPI_MAX_")  # no room is needed for a terminator
            value += name in ("MPI_F_SOURCE", "MPI_F_TAG", "MPI_F_ERROR")  # indices start at 1
            yield f"integer, parameter :: {name.replace('MPI_F_', 'MPI_')} = {value}"
    yield from ONLY_IN_FORTRAN.format(
        in_module=".true." if module else ".false.", statuses=F08_STATUSES if is_f08 else STATUSES
    ).splitlines()
    yield from offsets


def sizeof_forms() -> Iterator[tuple[str, str, str]]:
    """Yields the name, type and shape of each MPI_SIZEOF. Fortran 95 needs one for every rank."""
    for declared, size in SIZEOF_TYPES.items():
        for rank in range(8):
            shape = f"({'1,' * (rank - 1)}*)" if rank else ""
            yield f"MPI_Sizeof_{declared[0]}{size}_{rank}", declared, shape


def mpif_h(functions: list[Function]) -> Iterator[str]:
    """Yields the lines of mpif.h. It declares only MPI_SIZEOF, and the routines with a result."""
    lines = list(constants())
    for routine in routines(functions):
        if routine.result:
            for name in (f"MPI_{routine.function.name}", f"PMPI_{routine.function.name}"):
                lines += [FORTRAN_KINDS[routine.result].fortran.format(p=name), f"external {name}"]
    lines.append("interface MPI_Sizeof")
    for name, declared, shape in sizeof_forms():
        lines += [f"subroutine {name}(x, size, ierror)", f"{declared} x{shape}"]
        lines += ["integer size, ierror", "end subroutine"]
    lines.append("end interface")
    return (" " * 6 + line for line in lines)
