"""Parses api.txt. The comment at the top of that file describes its syntax."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from kinds import KINDS, Kind

# The second entry point of a row with @direct has this prefix, and these kinds in place of others.
DIRECT_PREFIX = "muster_direct_"
DIRECT_KINDS = {
    "maybe_type": "direct_type",
    "request_out": "direct_request_out",
    "statuses_out": "direct_statuses_out",
}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind_name: str

    @property
    def kind(self) -> Kind:
        return KINDS[self.kind_name]


@dataclass(frozen=True)
class Function:
    """One C entry point. A row of the table yields up to six."""

    name: str  # without the MPI_ prefix
    all_parameters: tuple[Parameter, ...]  # including those that only the _c twin has
    returns: str  # the result's kind; empty for an error code that goes through an error handler
    flags: frozenset[str]  # without the @
    call: str  # the implementation and its arguments; empty if the function is unsupported
    large: bool = False  # whether this is a _c twin
    prefix: str = "PMPI_"  # of the name that the library exports

    @property
    def parameters(self) -> list[Parameter]:
        """The parameters that this form of the function has."""
        return [p for p in self.all_parameters if p.kind.c or self.large]

    @property
    def is_direct(self) -> bool:
        return self.prefix == DIRECT_PREFIX

    @property
    def for_fronts(self) -> "Function":
        """The entry point that the fronts call, which is this one unless the row has @direct."""
        if "direct" not in self.flags or self.large:
            return self
        parameters = tuple(
            Parameter(p.name, DIRECT_KINDS.get(p.kind_name, p.kind_name))
            for p in self.all_parameters
        )
        return replace(self, all_parameters=parameters, prefix=DIRECT_PREFIX)


def prototype(function: Function, prefix: str) -> str:
    """Returns the C declaration, with the prefix MPI_ or PMPI_ and no semicolon."""
    declarations = [
        (p.kind.large if function.large and p.kind.large else p.kind.c).format(p=p.name)
        for p in function.parameters
    ]
    head = KINDS[function.returns or "code"].c.format(p=prefix + function.name)
    return f"{head}({', '.join(declarations) or 'void'})"


def collective_forms(blocking: Function) -> Iterator[Function]:
    """Yields the blocking, nonblocking and persistent forms, which share one planner."""
    planner, _, arguments = blocking.call[:-1].partition("(")
    plan = ", ".join(filter(None, [planner, arguments]))
    request, info = Parameter("request", "request_out"), Parameter("info", "hints")
    yield replace(blocking, call=f"COLL_RUN(comm, {plan})")
    others = replace(blocking, flags=blocking.flags - {"hot"})
    yield replace(
        others,
        name=f"I{blocking.name.lower()}",
        all_parameters=(*blocking.all_parameters, request),
        call=f"COLL_START(comm, request, {plan})",
    )
    yield replace(
        others,
        name=f"{blocking.name}_init",
        all_parameters=(*blocking.all_parameters, info, request),
        call=f"COLL_PERSIST(comm, request, {plan})",
    )


def parse_row(row: str) -> Iterator[Function]:
    """Yields the row's functions, each followed by its _c twin if it has one."""
    signature, _, call = (part.strip() for part in row.partition("->"))
    name, *words = signature.split()
    kinds = {w.partition(":")[0]: w.rpartition(":")[2] for w in words if not w.startswith("@")}
    returns = kinds.pop("returns", "")
    unknown = set(kinds.values()) - KINDS.keys()
    if not call:
        sys.exit(f"api.txt: {name}: no function")
    if unknown:
        sys.exit(f"api.txt: {name}: unknown kind {unknown.pop()}")
    function = Function(
        name,
        tuple(Parameter(*item) for item in kinds.items()),
        returns,
        frozenset(word[1:] for word in words if word.startswith("@")),
        f"{call}(...)" if call and "(" not in call else call,
    )
    for form in collective_forms(function) if "collective" in function.flags else [function]:
        yield form
        if any(p.kind.large for p in form.all_parameters):
            yield replace(form, name=f"{form.name}_c", large=True)


def read_table(path: Path) -> list[Function]:
    """Returns every function, in the table's order."""
    rows = re.sub(r"\n +", " ", path.read_text(encoding="utf-8")).splitlines()
    return [f for row in rows if row.strip() and row[0] != "#" for f in parse_row(row)]
