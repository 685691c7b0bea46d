"""Turns api.txt into C.

generate.py header TABLE      the prototypes that mpi.h includes
generate.py bindings TABLE    each PMPI_ function and its weak MPI_ alias
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from kinds import KINDS, Kind

NOTICE = "/* Generated from api.txt by generate.py. Do not edit. */"


@dataclass(frozen=True)
class Function:
    name: str
    parameters: list[tuple[str, Kind]]
    returns: Optional[Kind]  # None for an error code
    implementation: str
    large: bool

    def prototype(self, prefix: str) -> str:
        declarations = [
            (kind.large if self.large and kind.large else kind.c).format(p=name)
            for name, kind in self.parameters
        ]
        head = (self.returns or KINDS["int"]).c.format(p=prefix + self.name)
        return f"{head}({', '.join(declarations) or 'void'})"


def parse_row(row: str) -> Iterator[Function]:
    """Yields the row's function, then its _c twin if it has one."""
    signature, _, implementation = row.partition("->")
    name, *words = signature.split()
    parameters = {word.partition(":")[0]: KINDS[word.rpartition(":")[2]] for word in words}
    returns = parameters.pop("returns", None)
    small = [(p, kind) for p, kind in parameters.items() if kind.c]
    yield Function(name, small, returns, implementation.strip(), large=False)
    if any(kind.large for kind in parameters.values()):
        wide = list(parameters.items())
        yield Function(f"{name}_c", wide, returns, implementation.strip(), large=True)


def parse_table(path: Path) -> list[Function]:
    functions: list[Function] = []
    for number, row in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if row.strip() and not row.startswith("#"):
            try:
                functions += parse_row(row)
            except KeyError as unknown:
                sys.exit(f"{path}:{number}: unknown kind {unknown}")
    return functions


def unsupported_body(function: Function) -> Iterator[str]:
    comms = [p for p, kind in function.parameters if kind is KINDS["comm"]]
    comm = f"handle_find({comms[0]}, HANDLE_COMM)" if comms else "NULL"
    yield "static bool named;"
    yield f'return raise_unsupported("MPI_{function.name}", {comm}, &named);'


def checked_body(function: Function) -> Iterator[str]:
    arguments = ", ".join(kind.argument.format(p=p) for p, kind in function.parameters)
    call = f"{function.implementation}({arguments})"
    if function.returns:
        yield f"return {call};"
        return
    ordered = sorted(function.parameters, key=lambda parameter: not parameter[1].owns_errors)
    steps = [check.format(p=p) for p, kind in ordered for check in kind.checks] + [call]
    owner = next((f"{p}_" for p, kind in ordered if kind.owns_errors), "NULL")
    yield from (kind.local.format(p=p) + ";" for p, kind in ordered if kind.local)
    yield "int rc;"
    yield "if (" + " ||\n        ".join(f"(rc = {step})" for step in steps) + ")"
    yield f'    return raise_error("MPI_{function.name}", {owner}, rc);'
    yield from (kind.after.format(p=p) + ";" for p, kind in ordered if kind.after)
    yield "return MPI_SUCCESS;"


def header(functions: list[Function]) -> Iterator[str]:
    for prefix in ("MPI_", "PMPI_"):
        yield ""
        yield from (function.prototype(prefix) + ";" for function in functions)


def bindings(functions: list[Function]) -> Iterator[str]:
    yield '#include "mpi/api/bindings.h"'
    for function in functions:
        body = checked_body if function.implementation else unsupported_body
        yield f"\nEXPORTED {function.prototype('PMPI_')}\n{{"
        yield from (f"    {line}" for line in body(function))
        yield "}"
        yield f"PROFILED(MPI_{function.name});"


def main() -> None:
    outputs = {"header": header, "bindings": bindings}
    if len(sys.argv) != 3 or sys.argv[1] not in outputs:
        sys.exit(__doc__)
    print(NOTICE, *outputs[sys.argv[1]](parse_table(Path(sys.argv[2]))), sep="\n")


if __name__ == "__main__":
    main()
