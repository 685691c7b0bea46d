"""Writes a front's C entry points, and the other names that it exports.

Each entry point converts its arguments as front_kinds.py says, and calls the core's PMPI_ function,
which checks them. A row with @direct has a function for the fronts, which is called instead.
"""

import re
from collections.abc import Iterator

from fortran_entries import routines
from front_kinds import FRONT_KINDS, FrontKind
from front_values import HERE, constants, handle_table
from kinds import HANDLES
from table import Function, Parameter, prototype

HANDLE_TYPES = re.compile(rf"\b({'|'.join(c_type for c_type, _ in HANDLES.values())})\b")
# These are in mpi/front/.
BY_HAND = re.compile(r".*_(toint|fromint)|Comm_split_type")
RANKS = "{scalar," + ",".join(f"r{rank}" for rank in range(1, 16)) + "}"


def kind_of(parameter: Parameter) -> FrontKind:
    return FRONT_KINDS.get(parameter.kind_name, FrontKind())


def core_h(functions: list[Function], abi: str) -> Iterator[str]:
    """Yields the lines of core.h: the core's constants, and a pointer to each of its functions."""
    yield '#pragma once\n#include "common/util.h"\n#include "mpi/core/abi_values.h"'
    yield "\ntypedef uintptr_t core_handle;"
    yield from constants(abi)
    yield "\nextern struct core {"
    for function in functions:
        pointer = prototype(function, "@").replace(f"@{function.name}", f"(*{function.name})")
        pointer = HANDLE_TYPES.sub("core_handle", pointer)
        yield f"    {pointer.replace('MPI_Status ', 'struct abi_status ')};"
    yield "    int (*Query_cuda_support)(void);\n} core;"


def body_of(function: Function) -> Iterator[str]:
    """Yields the statements of an entry point, without semicolons."""
    parameters = [p for p in function.parameters if p.kind_name != "variadic"]
    key = next((p.name for p in parameters if p.kind_name == "key"), "")

    def filled(part: str) -> list[str]:
        """Returns one field of FrontKind, filled in for each parameter that has it."""
        templates = [(p.name, getattr(kind_of(p), part)) for p in parameters]
        return [t.format(p=name, first=parameters[0].name, key=key) for name, t in templates if t]

    call = f"core.{function.name}({', '.join(filled('argument'))})"
    if "anytime" in function.flags or "tool" in function.flags:
        yield "front_load()"
    if function.returns not in ("", "code"):
        yield f"return {call}"
        return
    yield from filled("before")
    yield f"int rc = {call}"
    yield from filled("after")
    yield "return rc" if function.is_direct else "return error_from_core(rc)"


def expand(pattern: str, last: str = "") -> Iterator[tuple[str, str]]:
    """Yields each name that a pattern with braces stands for, and the last choice in it."""
    if braces := re.search(r"\{(.*?)\}", pattern):
        for choice in braces[1].split(","):
            yield from expand(pattern.replace(braces[0], choice, 1), choice)
    else:
        yield pattern, last


def other_names(abi: str) -> Iterator[tuple[str, str, str]]:
    """Yields the language, name and target of each of the ABI's names in front_names.txt."""
    text = re.sub(r"\n +", "", (HERE / "front_names.txt").read_text(encoding="utf-8"))
    for row in text.splitlines():
        if row.startswith((abi, "both")):
            _, language, pattern, target = row.split()
            for name, last in expand(pattern.replace("RANKS", RANKS)):
                yield language, name, target.replace("*", last)


def bindings_c(functions: list[Function], abi: str) -> Iterator[str]:
    functions = [function.for_fronts for function in functions]
    yield '#include "mpi/fortran/peers.h"\n#include "mpi/front/convert.h"\n'
    yield from handle_table(abi)
    yield "\nstruct core core;\nconst struct dynamic_symbol front_core_symbols[] = {"
    yield from (f'    {{ "{f.prefix}{f.name}", (void **)&core.{f.name} }},' for f in functions)
    yield '    { "MPIX_Query_cuda_support", (void **)&core.Query_cuda_support },\n};'
    yield "const size_t front_core_symbol_count = COUNT_OF(front_core_symbols);"
    hidden = {name for language, name, _ in other_names(abi) if language == "hidden"}
    for function in functions:
        if BY_HAND.fullmatch(function.name) or any(kind_of(p).by_hand for p in function.parameters):
            continue
        exported = "" if f"MPI_{function.name}" in hidden else "EXPORTED "
        hot = "FLATTEN " if "hot" in function.flags and not function.large else ""
        yield f"\n{exported}{hot}{prototype(function, 'PMPI_')}\n{{"
        yield from (f"    {line};" for line in body_of(function))
        yield "}" + (exported and f"\nPROFILING_ALIAS(MPI_{function.name});")
    yield ""
    for language, name, target in other_names(abi):
        if target == "-" and language != "hidden":
            yield f"FRONT_UNSUPPORTED_IN_{language.upper()}({name})"


def aliases_ld(functions: list[Function], abi: str) -> Iterator[str]:
    """Yields a linker script that gives functions their other names."""
    names = [r.function.name.lower() for r in routines(functions)]
    for language, name, target in [*other_names(abi), *(("fortran", f"mpi_{n}", n) for n in names)]:
        spellings = [name] if language != "hidden" else []
        if language == "c":
            spellings.append(f"P{name}")
            target = f"P{name}" if target == "-" else target
        elif language == "fortran":
            spellings = [s for n in (name, f"p{name}") for s in (n, f"{n}_", f"{n}__", n.upper())]
            target = f"p{name}_" if target == "-" else f"pmpi_{target}_"
        yield from (f"{spelling} = {target};" for spelling in spellings if spelling != target)
