"""Writes the modules mpi and mpi_f08, which hold only declarations, and the types they share."""

import re
import textwrap
from collections.abc import Iterator

from fortran_entries import Routine
from fortran_header import HANDLE_TYPES, constants
from fortran_kinds import FORTRAN_KINDS
from fortran_module_entries import (
    descriptors,
    is_asynchronous,
    is_bind_c,
    module_routines,
    suffix_of,
)
from table import Function, Parameter, parse_row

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
    large_counts partitions psizes requests sizes starts statuses subsizes types
"""

# The standard's intents, where they do not follow from the name of the parameter's kind.
INTENTS = {
    "Cancel:request": "in",
    "Dims_create:dims": "inout",
    "Free_mem:base": "in",
    "Get_address:location": "",
    "Win_detach:base": "",
}

# mpi_f08's callbacks, in the syntax of api.txt.
CALLBACKS = """\
User_function invec:pointer inoutvec:pointer len:count datatype:type
Datarep_conversion_function userbuf:pointer datatype:type count filebuf:pointer position:offset \
    extra_state:aint ierror:int
Datarep_extent_function datatype:type extent:aint extra_state:aint ierror:int
Grequest_query_function extra_state:aint status ierror:int
Grequest_free_function extra_state:aint ierror:int
Grequest_cancel_function extra_state:aint complete:flag ierror:int
"""
for owner in ("comm", "file", "session", "win"):
    CALLBACKS += f"{owner.title()}_errhandler_function {owner} error_code:int\n"
for owner in ("comm", "type", "win"):
    CALLBACKS += f"""\
{owner.title()}_copy_attr_function old{owner}:{owner} {owner}_keyval:int extra_state:aint \
    attribute_val_in:aint attribute_val_out:aint flag ierror:int
{owner.title()}_delete_attr_function {STANDARD_NAMES.get(owner, owner)}:{owner} \
    {owner}_keyval:int attribute_val:aint extra_state:aint ierror:int
"""

SIZEOF = """\
interface {name}
subroutine {name}{suffix}(x, size, ierror)
  type(*) :: x(..)
  integer, intent(out) :: size
  integer, intent(out){optional} :: ierror
end subroutine
end interface"""

COMPARISON = """\
elemental logical function {handle}_{name}(a, b)
  type({handle}), intent(in) :: a, b
  {handle}_{name} = a%MPI_VAL {operator} b%MPI_VAL
end function"""


def standard_name(routine: Routine, parameter: Parameter) -> str:
    """Returns the name that the standard gives the parameter in Fortran."""
    name, call = parameter.name, routine.function.name
    may_be_array_of = name in ARRAYS_OF.split() or call == "Comm_spawn_multiple"
    if may_be_array_of and routine.kind_of(parameter).fortran.endswith("*)"):
        return f"array_of_{name}"
    if name in NAMED_AFTER_KIND:
        return parameter.kind_name.replace("_function", "_fn")
    if name == "file" and call.endswith("et_errhandler"):
        return name
    return STANDARD_NAMES.get(name, name)


def f08_type(routine: Routine, parameter: Parameter) -> tuple[str, str]:
    """Returns a parameter's type in mpi_f08, and a template for its name and shape."""
    kind = parameter.kind_name
    declared, _, entity = routine.kind_of(parameter).fortran.partition(" :: ")
    c = parameter.kind.large if routine.function.large else ""
    c_type = re.search(r"MPI_\w+|$", c or parameter.kind.c)
    assert c_type
    if c_type[0] == "MPI_Status" and parameter.name != "f_status":
        return "type(MPI_Status)", "{p}(*)" if kind == "statuses_out" else "{p}"
    if c_type[0] in HANDLE_TYPES:
        return f"type({c_type[0]})", entity
    if kind.endswith("_function"):
        return f"procedure({c_type[0]})", entity
    return "type(c_ptr)" if kind == "pointer_out" else declared, entity


def intent_of(routine: Routine, parameter: Parameter) -> str:
    """Returns "in", "out", "inout", or nothing for what may be a special address or a procedure."""
    kind, call = parameter.kind_name, routine.function.name.removesuffix("_c")
    if (intent := INTENTS.get(f"{call}:{parameter.name}")) is not None:
        return intent
    if parameter.name.endswith("_status"):  # the conversions between the two kinds of status
        return "in" if kind == "status" else "out"
    if re.fullmatch(r"(status|statuses|weights|errors)_out|outbuf|pointer|.*_function", kind):
        return ""
    if kind.endswith(("_inout", "_kept", "_freed")):
        return "inout"
    return "out" if kind.endswith("_out") else "in"


def declaration(routine: Routine, parameter: Parameter, has_pointer: bool) -> str:
    """Returns a template for the declaration of a dummy argument."""
    is_descriptor = parameter in descriptors(routine)
    if not routine.is_f08 and not is_descriptor:
        is_pointer = has_pointer and parameter.kind_name == "pointer_out"
        return "type(c_ptr) :: {p}" if is_pointer else routine.kind_of(parameter).fortran
    declared, entity = f08_type(routine, parameter)
    if is_descriptor:
        declared, entity = "type(*), target", "{p}(..)"  # ANYTHING says why it is a target
    if intent := intent_of(routine, parameter):
        declared += f", intent({intent})"
    if is_asynchronous(routine) and entity.endswith(")"):
        declared += ", asynchronous"
    return f"{declared}{', optional' if parameter.name == 'ierror' else ''} :: {entity}"


def interface_body(heading: str, declarations: list[str]) -> Iterator[str]:
    yield " &\n    ".join(textwrap.wrap(heading, 100))
    yield textwrap.indent("\n".join(["import", *declarations]), "  ")
    yield f"end {heading.split()[0]}"


def interface(routine: Routine, name: str, label: str) -> Iterator[str]:
    """Yields the interface body for one name of a routine. `label` is its name in the library."""
    names = {p: standard_name(routine, p) for p in routine.parameters}
    heading = (
        f"{'function' if routine.result else 'subroutine'} {name}({', '.join(names.values())})"
    )
    if is_bind_c(routine):
        heading += f' bind(C,name="{label.lower()}")'
    lines = [declaration(routine, p, name.endswith("_cptr")).format(p=names[p]) for p in names]
    if routine.result:
        lines.append(FORTRAN_KINDS[routine.result].fortran.format(p=name))
    yield from interface_body(heading, lines)


def callback_interface(function: Function) -> Iterator[str]:
    routine, lines = Routine(function, is_f08=True), []
    for parameter in function.parameters:
        declared, _ = f08_type(routine, parameter)
        declared = "type(c_ptr), value" if parameter.kind_name == "pointer" else declared
        lines.append(f"{declared} :: {parameter.name}")
    names = ", ".join(p.name for p in function.parameters)
    yield from interface_body(f"subroutine MPI_{function.name}({names})", lines)


def interfaces(routine: Routine, prefix: str) -> Iterator[str]:
    """Yields an interface block. Those of a call and its large-count form have one generic name."""
    name = prefix + routine.function.name
    label = name + suffix_of(routine)
    if routine.is_f08:
        is_distinct = any(p.kind_name.endswith("_function") for p in routine.parameters)
        yield f"\ninterface {name if is_distinct else name.removesuffix('_c')}"
        yield from interface(routine, label, label)
    else:
        # A generic name would refuse an element in place of an array, which old code passes.
        yield f"\ninterface {name}" if routine.has_pointer_form else "\ninterface"
        yield from interface(routine, name, label)
        if routine.has_pointer_form:
            yield from interface(routine, f"{name}_cptr", "")
    yield "end interface"


def module(functions: list[Function], name: str) -> Iterator[str]:
    """Yields the lines of mpi.f90 or mpi_f08.f90."""
    is_f08 = name == "mpi_f08"
    yield f"module {name}\nuse, intrinsic :: iso_c_binding, only: c_ptr\nuse muster_types"
    yield "implicit none\nprivate :: c_ptr"
    yield from constants(name)
    if is_f08:
        yield "\nabstract interface"
        for row in CALLBACKS.splitlines():
            for function in parse_row(f"{row} -> the_program"):
                yield from callback_interface(function)
        yield "end interface"
    yield "\ninterface\ninteger function MPIX_Query_cuda_support()\nend function\nend interface"
    for sizeof in ("MPI_Sizeof", "PMPI_Sizeof"):
        suffix, optional = ("_f08ts", ", optional") if is_f08 else ("_fts", "")
        yield SIZEOF.format(name=sizeof, suffix=suffix, optional=optional)
    for routine in module_routines(functions, is_f08):
        for prefix in ("MPI_", "PMPI_"):
            yield from interfaces(routine, prefix)
    yield "end module"


def types_module(_: list[Function]) -> Iterator[str]:
    """Yields the lines of muster_types.f90, through which both modules have the same types."""
    operators = {"eq": "==", "ne": "/="}
    yield "module muster_types\nimplicit none"
    yield "type, bind(C) :: MPI_Status\n  integer :: MPI_SOURCE, MPI_TAG, MPI_ERROR"
    yield "  integer, private :: internal(5)\nend type"
    for handle in HANDLE_TYPES:
        yield f"type, bind(C) :: {handle}\n  integer :: MPI_VAL\nend type"
        for name, operator in operators.items():
            yield f"interface operator({operator})\n  module procedure {handle}_{name}"
            yield f"end interface\nprivate :: {handle}_{name}"
    yield "contains"
    for handle in HANDLE_TYPES:
        for name, operator in operators.items():
            yield COMPARISON.format(handle=handle, name=name, operator=operator)
    yield "end module"
