"""Writes the mpi module. It holds only declarations, so it has no object code to link."""

import textwrap
from collections.abc import Iterator

from fortran_entries import Routine, kind_of, routines
from fortran_header import constants
from fortran_kinds import FORTRAN_KINDS
from table import Function, Parameter

# Programs may pass arguments by keyword, so dummy arguments must have the standard's names. These
# tables cover the parameters that api.txt names differently.
STANDARD_NAMES = {
    "assertion": "assert",
    "error": "err",
    "extent_fn": "dtype_file_extent_fn",
    "file": "fh",
    "function": "user_fn",
    "memory": "buffer",
    "type": "datatype",
}
NAMED_AFTER_KIND = ("copy_attr_fn", "delete_attr_fn", "errhandler_fn")
ARRAYS_OF = """
    addresses blocklengths dargs datatypes displacements distribs errcodes gsizes indices integers
    partitions psizes requests sizes starts statuses subsizes types
"""

# The interfaces of routines that are written by hand in mpi/fortran/.
NOT_IN_THE_TABLE = """\
subroutine MPI_Sizeof(x, size, ierror) bind(C, name="mpi_sizeof")
  import
  type(*) :: x(..)
  integer(c_int) :: size, ierror
end subroutine
subroutine MPI_F_sync_reg(buf)
  !GCC$ ATTRIBUTES NO_ARG_CHECK :: buf
  type(*) :: buf(*)
end subroutine
integer function MPIX_Query_cuda_support()
end function"""


def standard_name(routine: Routine, parameter: Parameter) -> str:
    """Returns the name that the standard gives the parameter in Fortran."""
    name, call = parameter.name, routine.function.name
    may_be_array_of = name in ARRAYS_OF.split() or call == "Comm_spawn_multiple"
    if may_be_array_of and kind_of(parameter).fortran.endswith("*)"):
        return f"array_of_{name}"
    if name in NAMED_AFTER_KIND:
        return parameter.kind_name.replace("_function", "_fn")
    if name == "file" and call.endswith("et_errhandler"):
        return name
    return STANDARD_NAMES.get(name, name)


def interface(routine: Routine, name: str) -> Iterator[str]:
    """Yields the interface body for one name of a routine."""
    unit = "function" if routine.result else "subroutine"
    names = {p: standard_name(routine, p) for p in routine.parameters}
    heading = f"{unit} {name}({', '.join(names.values())})"
    yield " &\n    ".join(textwrap.wrap(heading, 100))
    yield "  import"
    for parameter, dummy in names.items():
        is_pointer = parameter.kind_name == "pointer_out" and name.endswith("_cptr")
        declaration = "type(c_ptr) :: {p}" if is_pointer else kind_of(parameter).fortran
        yield textwrap.indent(declaration.format(p=dummy), "  ")
    if routine.result:
        yield "  " + FORTRAN_KINDS[routine.result].fortran.format(p=name)
    yield f"end {unit}"


def module(functions: list[Function]) -> Iterator[str]:
    """Yields the lines of mpi.f90."""
    yield "module mpi"
    yield "use, intrinsic :: iso_c_binding, only: c_int, c_ptr"
    yield "implicit none"
    yield "private :: c_int, c_ptr"
    yield from constants()
    yield f"\ninterface\n{NOT_IN_THE_TABLE}\nend interface"
    for routine in routines(functions):
        for name in (f"MPI_{routine.function.name}", f"PMPI_{routine.function.name}"):
            yield f"\ninterface {name}" if routine.has_pointer_form else "\ninterface"
            yield from interface(routine, name)
            if routine.has_pointer_form:
                yield from interface(routine, f"{name}_cptr")
            yield "end interface"
    yield "end module"
