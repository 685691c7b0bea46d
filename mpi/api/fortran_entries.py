"""Writes the entry points that Fortran calls.

Each is a C function that converts its arguments and calls the C function, which checks them.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from fortran_kinds import FORTRAN_KINDS, FortranKind
from table import Function, Parameter

# mpif.h and the mpi module have no tool interface, large-count forms or handle conversions.
ONLY_IN_C = re.compile(r"T_.*|.*_(c|toint|fromint)")


@dataclass(frozen=True)
class Routine:
    """A function of the table, as Fortran sees it."""

    function: Function

    @property
    def result(self) -> str:
        """The kind of a function's result; empty for a subroutine."""
        return "" if self.function.returns == "code" else self.function.returns

    @property
    def has_ierror(self) -> bool:
        return not self.result and self.function.name != "Pcontrol"

    @property
    def parameters(self) -> list[Parameter]:
        """The parameters that Fortran has, with ierror last."""
        own = [p for p in self.function.parameters if kind_of(p).fortran]
        return [*own, Parameter("ierror", "int_out")] if self.has_ierror else own

    @property
    def has_pointer_form(self) -> bool:
        """Whether there is also a NAME_cptr, which returns the address as a TYPE(C_PTR)."""
        return any(p.kind_name == "pointer_out" for p in self.parameters)


def kind_of(parameter: Parameter) -> FortranKind:
    return FORTRAN_KINDS[parameter.kind_name]


def routines(functions: list[Function]) -> list[Routine]:
    """Returns the functions that Fortran has."""
    return [Routine(f) for f in functions if not ONLY_IN_C.fullmatch(f.name)]


def body_of(routine: Routine) -> Iterator[str]:
    """Yields the statements of an entry point, without semicolons."""
    parameters = routine.function.parameters

    def filled(part: str) -> list[str]:
        """Returns one field of FortranKind, filled in for each parameter that has it."""
        templates = [(p.name, getattr(kind_of(p), part)) for p in parameters]
        return [text.format(p=name, first=parameters[0].name) for name, text in templates if text]

    result_use = "*ierror = " if routine.has_ierror else "return " if routine.result else ""
    yield from filled("before")
    yield f"{result_use}ENTRY_CALL({routine.function.name})({', '.join(filled('argument'))})"
    yield from filled("after")


def entry_point(routine: Routine) -> Iterator[str]:
    name = routine.function.name.lower()
    declarations = [f"{kind_of(p).c} *{p.name}" for p in routine.parameters]
    declarations += [
        f"size_t {p.name}_size" for p in routine.parameters if kind_of(p).has_hidden_length
    ]
    result = FORTRAN_KINDS[routine.result].c if routine.result else "void"
    yield f"\nENTRY({result}, {name}, {', '.join(declarations) or 'void'})\n{{"
    yield from (f"    {line};" for line in body_of(routine))
    yield "}"
    if routine.has_pointer_form:
        yield f"ENTRY_SYNONYM({name}_cptr, {name});"


def entry_points(functions: list[Function]) -> Iterator[str]:
    """Yields the lines of entries.c, leaving out the routines that are written by hand."""
    yield '#include "mpi/fortran/convert.h"'
    yield '#include "mpi/fortran/entry.h"'
    yield '#include "mpi/fortran/peers.h"'
    for routine in routines(functions):
        if not any(kind_of(p).by_hand for p in routine.parameters):
            yield from entry_point(routine)
