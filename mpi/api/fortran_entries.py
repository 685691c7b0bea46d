"""Writes the entry points that Fortran calls.

Each is a C function that converts its arguments and calls the C function, which checks them.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fortran_kinds import BY_NAME, FORTRAN_KINDS, FortranKind, widened
from table import Function, Parameter

# mpif.h and the mpi module have no tool interface, large-count forms or handle conversions.
ONLY_IN_C = re.compile(r"T_.*|.*_(c|toint|fromint)")


@dataclass(frozen=True)
class Routine:
    """A function of the table, as Fortran sees it."""

    function: Function
    is_f08: bool = False

    def kind_of(self, parameter: Parameter) -> FortranKind:
        name = parameter.kind_name
        if parameter.name in BY_NAME and not name.endswith("text_out"):
            return BY_NAME[parameter.name]
        if self.is_f08 and name == "buffer_out":  # only mpi_f08 gets the address
            return replace(FORTRAN_KINDS["pointer_out"], fortran="type(c_ptr) :: {p}")
        return widened(name) if self.function.large else FORTRAN_KINDS[name]

    @property
    def is_by_hand(self) -> bool:
        return any(self.kind_of(p).by_hand for p in self.parameters)

    def c_parameters(self) -> str:
        """Returns the parameter list of an entry point."""
        kinds = {p.name: self.kind_of(p) for p in self.parameters}
        declarations = [f"{kind.c} *{name}" for name, kind in kinds.items()]
        declarations += [f"size_t {name}_size" for name in kinds if kinds[name].has_hidden_length]
        return ", ".join(declarations) or "void"

    @property
    def c_result(self) -> str:
        return FORTRAN_KINDS[self.result].c if self.result else "void"

    @property
    def result(self) -> str:
        """The kind of a function's result; empty for a subroutine."""
        return "" if self.function.returns == "code" else self.function.returns

    @property
    def has_ierror(self) -> bool:
        return not self.result and self.function.name not in ("Pcontrol", "F_sync_reg")

    @property
    def parameters(self) -> list[Parameter]:
        """The parameters that Fortran has, with ierror last."""
        own = [p for p in self.function.parameters if self.kind_of(p).fortran]
        return [*own, Parameter("ierror", "int_out")] if self.has_ierror else own

    @property
    def has_pointer_form(self) -> bool:
        """Whether there is also a NAME_cptr, which returns the address as a TYPE(C_PTR)."""
        return any(p.kind_name == "pointer_out" for p in self.parameters)


def routines(functions: list[Function]) -> list[Routine]:
    """Returns the functions that Fortran has."""
    return [Routine(f) for f in functions if not ONLY_IN_C.fullmatch(f.name)]


def body_of(routine: Routine) -> Iterator[str]:
    """Yields the statements of an entry point, without semicolons."""
    parameters = routine.function.parameters

    def filled(part: str) -> list[str]:
        """Returns one field of FortranKind, filled in for each parameter that has it."""
        templates = [(p.name, getattr(routine.kind_of(p), part)) for p in parameters]
        return [text.format(p=name, first=parameters[0].name) for name, text in templates if text]

    result_use = "*ierror = " if routine.has_ierror else "return " if routine.result else ""
    yield from filled("before")
    yield f"{result_use}ENTRY_CALL({routine.function.name})({', '.join(filled('argument'))})"
    yield from filled("after")


def definition(heading: str, statements: Iterator[str]) -> str:
    return f"\n{heading}\n{{\n" + "".join(f"    {line};\n" for line in statements) + "}"


def entry_point(routine: Routine) -> Iterator[str]:
    name = routine.function.name.lower()
    heading = f"ENTRY({routine.c_result}, {name}, {routine.c_parameters()})"
    yield definition(heading, body_of(routine))
    if routine.has_pointer_form:
        yield f"ENTRY_SYNONYM({name}_cptr, {name});"


def entry_points(functions: list[Function]) -> Iterator[str]:
    """Yields the lines of entries.c, leaving out the routines that are written by hand."""
    yield '#include "mpi/fortran/convert.h"'
    yield '#include "mpi/fortran/entry.h"'
    yield '#include "mpi/fortran/peers.h"'
    for routine in routines(functions):
        if not routine.is_by_hand:
            yield from entry_point(routine)
