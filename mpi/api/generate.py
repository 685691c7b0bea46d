"""Turns api.txt into C and Fortran.

generate.py header TABLE      the prototypes that mpi.h includes
generate.py bindings TABLE    each PMPI_ function and its weak MPI_ alias
generate.py entries.c TABLE   the entry points that Fortran calls
generate.py mpif.h TABLE      Fortran's header
generate.py mpi.f90 TABLE     Fortran's module
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from fortran_entries import entry_points
from fortran_header import mpif_h
from fortran_module import module
from kinds import KINDS
from table import Function, read_table

NOTICE = "Generated from api.txt by generate.py. Do not edit."


def prototype(function: Function, prefix: str) -> str:
    declarations = [
        (p.kind.large if function.large and p.kind.large else p.kind.c).format(p=p.name)
        for p in function.parameters
    ]
    head = KINDS[function.returns or "code"].c.format(p=prefix + function.name)
    return f"{head}({', '.join(declarations) or 'void'})"


def call_of(function: Function) -> str:
    values = {
        p.name: p.kind.argument.format(p=p.name) if p in function.parameters else p.kind.absent
        for p in function.all_parameters
    }
    values["..."] = ", ".join(values.values())
    values["LARGE"] = str(function.large).lower()
    name, _, arguments = function.call.partition("(")
    words = r"\.\.\.|(?<!->)\b\w+"
    return name + "(" + re.sub(words, lambda word: values.get(word[0], word[0]), arguments)


def unsupported_body(function: Function) -> Iterator[str]:
    comm = next((p.name for p in function.parameters if p.kind_name == "comm"), "NULL")
    yield "static bool named;"
    yield f'return raise_unsupported("MPI_{function.name}", {comm}, &named);'


def checked_body(function: Function) -> Iterator[str]:
    ordered = sorted(function.parameters, key=lambda p: not p.kind.owner)
    steps = [check.format(p=p.name) for p in ordered for check in p.kind.checks]
    owner = next((p.kind.owner.format(p=p.name) for p in ordered if p.kind.owner), "")
    if not owner and "anytime" not in function.flags:
        steps.append("runtime_check()")
    yield from (p.kind.local.format(p=p.name) + ";" for p in ordered if p.kind.local)
    yield "int rc;"
    if "locks_itself" not in function.flags:
        yield "lock_enter();"
    # Any thread may make the others, even while the lock is off.
    if "anytime" not in function.flags and function.name not in ("Query_thread", "Is_thread_main"):
        yield f'runtime_call = "MPI_{function.name}";'
    yield "if (" + " ||\n        ".join(f"(rc = {s})" for s in [*steps, call_of(function)]) + ")"
    yield f'    return raise_error("MPI_{function.name}", {owner or "NULL"}, rc);'
    yield from (p.kind.after.format(p=p.name) + ";" for p in ordered if p.kind.after)
    yield "lock_leave();"
    yield "return MPI_SUCCESS;"


def body_of(function: Function) -> Iterator[str]:
    if function.returns:
        return iter([f"return {call_of(function)};"])
    return checked_body(function) if function.call else unsupported_body(function)


def header(functions: list[Function]) -> Iterator[str]:
    for prefix in ("MPI_", "PMPI_"):
        yield ""
        yield from (prototype(function, prefix) + ";" for function in functions)


def bindings(functions: list[Function]) -> Iterator[str]:
    yield '#include "mpi/api/bindings.h"'
    for function in functions:
        hot = "FLATTEN " if "hot" in function.flags and not function.large else ""
        yield f"\nEXPORTED {hot}{prototype(function, 'PMPI_')}\n{{"
        yield from (f"    {line}" for line in body_of(function))
        yield "}"
        yield f"PROFILING_ALIAS(MPI_{function.name});"


def main() -> None:
    in_c = {"header": header, "bindings": bindings, "entries.c": entry_points}
    outputs = in_c | {"mpif.h": mpif_h, "mpi.f90": module}
    if len(sys.argv) != 3 or sys.argv[1] not in outputs:
        sys.exit(__doc__)
    print(f"/* {NOTICE} */" if sys.argv[1] in in_c else f"! {NOTICE}")
    print(*outputs[sys.argv[1]](read_table(Path(sys.argv[2]))), sep="\n")


if __name__ == "__main__":
    main()
