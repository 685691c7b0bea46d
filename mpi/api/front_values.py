"""Reads front_values.txt, and writes a front's mpi.h, its conversions of constants, and its table
of predefined handles. The core is the library, which works in the standard ABI's values.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from table import Function

HERE = Path(__file__).parent
ABIS = ("mpich", "openmpi")
# The standard ABI reserves these for predefined handles, and uses none of them.
FIRST_UNUSED_HANDLE = 0x3E0
# From here down are values that no ABI gives any meaning.
FIRST_MEANINGLESS = -0x7FFF0000
# A program holds a copy of each object that it names, of the size that Open MPI gives it.
OBJECT_SIZES = {"Comm": 512, "Datatype": 512, "Errhandler": 1024, "File": 1536, "Op": 2048}
OBJECT_SIZES |= {"Session": 512, "Win": 512, "Group": 256, "Info": 256, "Message": 256}
OBJECT_SIZES |= {"Request": 256}
DEFINITION = re.compile(r"^#define (MPIX?_\w+) \(?(\([\w *]+\))?(-?\d\w*)\)?$", re.MULTILINE)


@dataclass(frozen=True)
class Constant:
    name: str
    core: int
    value: str  # a number, the name of an object, "-" or "=NAME"
    fortran: str

    @property
    def exists(self) -> bool:
        return self.value != "-" and self.value[0] != "="

    @property
    def is_object(self) -> bool:
        return self.value[0].isalpha()


Groups = dict[str, list[Constant]]  # by heading


def standard_header(name: str = "mpi.h") -> str:
    return (HERE.parent / "include" / name).read_text(encoding="utf-8")


def read_values(abi: str) -> Groups:
    text = standard_header() + standard_header("mpi_extensions.h")
    standard = {name: int(digits, 0) for name, _, digits in DEFINITION.findall(text)}
    unused = count(FIRST_UNUSED_HANDLE)
    groups: Groups = {}
    for line in (HERE / "front_values.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            group = groups[line.strip("[]")] = []
        elif line and not line.startswith("#"):
            name, mpich, openmpi, *fortran = line.split()
            core = standard[name] if name in standard else next(unused)
            values = (mpich, mpich) if abi == "mpich" else (openmpi, "".join(fortran))
            group.append(Constant(name, core, *values))
    return groups


def handles(groups: Groups) -> Iterator[tuple[str, Constant]]:
    """Yields each predefined handle that the ABI has, with the end of its type's name."""
    for kind, group in groups.items():
        yield from ((kind, c) for c in group if kind[0].isupper() and c.exists)


def mpi_h(_: list[Function], abi: str) -> Iterator[str]:
    """Yields the ABI's mpi.h, which is Muster's with other types and values. Only the front's own
    code includes it."""
    groups = read_values(abi)
    values = {c.name: c.value.lstrip("=") for g in groups.values() for c in g if c.value != "-"}
    text = DEFINITION.sub(
        lambda m: f"#define {m[1]} ({m[2] or ''}{values[m[1]]})" if m[1] in values else m[0],
        standard_header(),
    )
    types = r"typedef struct \{\n    int MPI_SOURCE;.*\*MPI_Win;"
    text = re.sub(types, f'#include "mpi/front/{abi}.h"', text, flags=re.DOTALL)
    yield "#pragma once"
    yield text.replace('#include "mpi_extensions.h"', "int MPIX_Query_cuda_support(void);")
    for kind, c in handles(groups):
        if c.is_object:
            size = OBJECT_SIZES[kind]
            yield f'extern __attribute__((visibility("default"))) char {c.value}[{size}];'
        yield f"#undef {c.name}\n#define {c.name} ((MPI_{kind}){c.value})"


def permutation(group: list[Constant]) -> dict[int, int]:
    """Returns the core's value for each of the ABI's that needs another. A number that only the
    core has as a constant is exchanged for one that it has not. So that number stays invalid, and
    comes back as it was."""
    mapping = {int(c.value, 0): c.core for c in group if c.exists}
    in_core = {c.core for c in group}
    spare = chain(sorted(mapping.keys() - in_core), count(FIRST_MEANINGLESS, -1))
    return mapping | dict(zip(sorted(in_core - mapping.keys()), spare))


def switch(function: str, cases: dict[int, int]) -> Iterator[str]:
    changed = {old: new for old, new in cases.items() if old != new}
    yield f"\nstatic inline int {function}(int value)\n{{"
    if changed:
        # Ranks, tags and MPI_SUCCESS, which need no change, take this one branch.
        low, high = min(changed), max(changed)
        changes = f"(unsigned)value - {low % 2**32}U <= {(high - low) % 2**32}U"
        if low < 0 < high and 0 not in changed:
            changes = f"value && {changes}"
        yield f"    if (!UNLIKELY({changes}))"
        yield "        return value;"
    yield "    switch (value) {"
    yield from (f"    case {old}: return {new};" for old, new in changed.items())
    yield "    default: return value;\n    }\n}"


def set_conversions(name: str, group: list[Constant]) -> Iterator[str]:
    to_core = permutation(group)
    values = {f"={c.name}": int(c.value, 0) for c in group if c.exists}
    stand_ins = {c.core: values[c.value] for c in group if c.value in values}
    yield from switch(f"{name}_to_core", to_core)
    yield from switch(f"{name}_from_core", {b: a for a, b in to_core.items()} | stand_ins)


def bit_conversions(name: str, group: list[Constant]) -> Iterator[str]:
    """A bit that has no meaning becomes another that has none."""
    pairs = [(int(c.value, 0), c.core) for c in group]
    for function, bits in (("to", pairs), ("from", [(b, a) for a, b in pairs])):
        terms = [f"(value & {old} ? {new} : 0)" for old, new in bits]
        terms.append(f"(value & ~{sum(old for old, _ in bits)} ? 1 << 30 : 0)")
        yield f"\nstatic inline int {name}_{function}_core(int value)\n{{"
        yield f"    return {' | '.join(terms)};\n}}"


def constants(abi: str) -> Iterator[str]:
    """Yields the core's value of each constant, as CORE_NAME, and the conversions."""
    groups = read_values(abi)
    for heading, group in groups.items():
        yield from (f"#define CORE_{c.name.removeprefix('MPI_')} ({c.core})" for c in group)
        name, _, bits = heading.partition(" ")
        if name.islower() and name != "other":
            yield from (bit_conversions if bits else set_conversions)(name, group)


def handle_table(abi: str) -> Iterator[str]:
    """Yields the definitions of Open MPI's objects, and of front_predefined."""
    predefined = list(handles(read_values(abi)))
    for kind, c in predefined:
        if c.is_object:
            yield f"__attribute__((aligned(16))) char {c.value}[{OBJECT_SIZES[kind]}];"
    yield "\nconst struct front_predefined front_predefined[] = {"
    for kind, c in predefined:
        yield f"    {{ (void *){c.value}, FRONT_{kind}, {c.core}, (int){c.fortran} }},"
    yield "};\nconst size_t front_predefined_count = COUNT_OF(front_predefined);"
