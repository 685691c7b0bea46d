"""Generates the C and Fortran bindings from api.txt.

A row of the table names an MPI function, gives each parameter a kind, and says which C function
implements it:

    Get_elements  status type count:count_out -> status_elements

table.py parses the row. kinds.py says how each kind is declared, checked and passed on. From those
this file writes the C entry point, which in outline is:

    int PMPI_Get_elements(const MPI_Status *status, MPI_Datatype type, int *count)
    {
        struct datatype *type_ = NULL;
        MPI_Count count_ = 0;
        int rc;
        lock_enter();
        RUNTIME_BEGIN_CALL("Get_elements");
        if ((rc = arguments_check_pointer(status, "status")) ||
            (rc = ARGUMENTS_RESOLVE(handle_find, type, HANDLE_DATATYPE, type_, "type")) ||
            (rc = arguments_check_pointer(count, "count")) ||
            (rc = runtime_check()) ||
            (rc = status_elements(status, type_, &count_)))
            return raise_error("MPI_Get_elements", NULL, rc);
        ARGUMENTS_STORE_COUNT(count, count_);
        runtime_end_call();
        lock_leave();
        return MPI_SUCCESS;
    }
    PROFILING_ALIAS(MPI_Get_elements);

In most rows, profiled.py also puts the hooks of --profile around the call to the implementation.
The same row gives more:

- The last line makes MPI_Get_elements a weak alias of PMPI_Get_elements, for profilers to replace.
- The kind count_out has a large-count type, so the row has a _c twin. PMPI_Get_elements_c has the
  same body and an alias of its own, but takes `MPI_Count *count`. status_elements is written once,
  for MPI_Count.
- fortran_entries.py writes pmpi_get_elements_(int *status, int *type, int *count, int *ierror),
  with the alias mpi_get_elements_. It converts its arguments as fortran_kinds.py says, and calls
  PMPI_Get_elements. fortran_module.py writes its interfaces in the modules mpi and mpi_f08, and
  fortran_module_entries.py the entry points that mpi_f08 names.
- front_entries.py writes MPI_Get_elements for MPICH's ABI and for Open MPI's. Each converts its
  arguments as front_kinds.py says, and calls the function above.
"""

import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from fortran_entries import entry_points
from fortran_header import mpif_h
from fortran_module import module, types_module
from fortran_module_entries import module_entries
from front_entries import aliases_ld, bindings_c, core_h
from front_values import ABIS, mpi_h
from kinds import NOT_NULL
from profiled import numbers, profiled_call
from table import Function, prototype, read_table

USAGE = """\
generate.py header TABLE      the prototypes that mpi.h includes
generate.py bindings TABLE    each PMPI_ function and its weak MPI_ alias
generate.py entries.c TABLE   the entry points that Fortran calls
generate.py mpif.h TABLE      Fortran's header
generate.py MODULE.f90 TABLE  Fortran's module mpi, mpi_f08 or muster_types
generate.py modules.c TABLE   the entry points that only the modules call
generate.py ABI/FILE TABLE    a front's mpi.h, core.h, bindings.c or aliases.ld"""
NOTICE = "Generated from api.txt by generate.py. Do not edit."


def call_of(function: Function) -> str:
    """Returns the call to the implementation, with each parameter replaced by its C argument."""
    values = {
        p.name: p.kind.argument.format(p=p.name) if p in function.parameters else p.kind.absent
        for p in function.all_parameters
    }
    values["..."] = ", ".join(values.values())
    values["LARGE"] = str(function.large).lower()
    values["DIRECT"] = str(function.is_direct).lower()
    name, _, arguments = profiled_call(function).partition("(")
    # Match "..." and each identifier, except a member's name.
    words = r"\.\.\.|(?<!->)(?<!\.)\b\w+"
    return name + "(" + re.sub(words, lambda word: values.get(word[0], word[0]), arguments)


# The owners that a row's flag names.
FLAGGED_OWNERS = {
    "file_errors": "runtime_state.is_running ? &errhandler_null_file : NULL",
    "new_comm_errors": "errhandler_given(errhandler, HANDLE_COMM, MPI_COMM_NULL)",
    "new_session_errors": "errhandler_given(errhandler, HANDLE_SESSION, MPI_SESSION_NULL)",
}


def owner_of(function: Function, named: str) -> str:
    """Returns an expression for the object whose error handler gets the call's errors."""
    flagged = "".join(FLAGGED_OWNERS.get(flag, "") for flag in function.flags)
    indirect = "NULL"
    for p in reversed(function.parameters):
        if p.kind.leads_to:
            indirect = f"arguments_either({p.kind.leads_to.format(p=p.name)}, {indirect})"
    return flagged or named or indirect


def checked_body(function: Function) -> Iterator[str]:
    """Yields the usual body: lock, check, call, store the outputs and unlock."""
    # Resolve the error handler's owner first, so that it gets the other parameters' errors.
    ordered = sorted(function.parameters, key=lambda p: not p.kind.owner)
    steps = [check.format(p=p.name) for p in ordered for check in p.kind.checks]
    owner = next((p.kind.owner.format(p=p.name) for p in ordered if p.kind.owner), "")
    # A call with an owner needs no such check, since its handle does not resolve before MPI_Init.
    if not owner and "anytime" not in function.flags:
        steps.append("runtime_check()")
    yield from (p.kind.local.format(p=p.name) + ";" for p in ordered if p.kind.local)
    yield "int rc;"
    is_lock_free = "lock_free" in function.flags
    if "locks_itself" in function.flags:
        steps = [f"arguments_lock_if_failed({step})" for step in steps]
    elif is_lock_free:
        steps = [step.replace("handle_find", "handle_find_unlocked") for step in steps]
    else:
        yield "lock_enter();"
    # Another thread may make these calls while one waits, whose name the hang report needs.
    is_named = "anytime" not in function.flags and not is_lock_free
    if is_named:
        yield f'RUNTIME_BEGIN_CALL("{function.name}");'
    yield "if (" + " ||\n        ".join(f"(rc = {s})" for s in [*steps, call_of(function)]) + ")"
    first = "lock_enter(), " if is_lock_free else ""
    first += "".join(p.kind.failed.format(p=p.name) + ", " for p in ordered if p.kind.failed)
    error = f'{first}raise_error("MPI_{function.name}", {owner_of(function, owner)}, rc)'
    yield f"    return {f'abi_values.code_for_callback({error})' if function.is_direct else error};"
    yield from (p.kind.after.format(p=p.name) + ";" for p in ordered if p.kind.after)
    if is_named:
        yield "runtime_end_call();"
    if not is_lock_free:
        yield "lock_leave();"
    yield "return MPI_SUCCESS;"


def tool_body(function: Function) -> Iterator[str]:
    """Yields the body of an MPI_T call, which has its own error codes and no error handler."""
    steps = [] if "anytime" in function.flags else ["tool_check()"]
    if "unchecked" not in function.flags:
        pointers = [p.name for p in function.parameters if p.kind.checks == NOT_NULL]
        steps += [f"{pointer} ? MPI_SUCCESS : MPI_T_ERR_INVALID" for pointer in pointers]
    yield "int rc = MPI_SUCCESS;"
    yield "lock_enter();"
    yield from (f"rc = rc ? rc : ({step});" for step in [*steps, call_of(function)])
    yield "lock_leave();"
    yield "return rc;"


def body_of(function: Function) -> Iterator[str]:
    if "tool" in function.flags:
        return tool_body(function)
    if function.returns:
        return iter([f"return {call_of(function)};"])
    return checked_body(function)


def header(functions: list[Function]) -> Iterator[str]:
    """Yields the lines of mpi_functions.h."""
    for prefix in ("MPI_", "PMPI_"):
        yield ""
        yield from (prototype(function, prefix) + ";" for function in functions)


def definition(function: Function) -> Iterator[str]:
    hot = "FLATTEN " if "hot" in function.flags and not function.large else ""
    yield f"\nEXPORTED {hot}{prototype(function, function.prefix)}\n{{"
    yield from (f"    {line}" for line in body_of(function))
    yield "}"


def bindings(functions: list[Function]) -> Iterator[str]:
    """Yields the lines of bindings.c."""
    yield '#include "mpi/api/bindings.h"'
    yield numbers(functions)
    for function in functions:
        yield from definition(function)
        yield f"PROFILING_ALIAS(MPI_{function.name});"
        if function.for_fronts.is_direct:
            yield from definition(function.for_fronts)


def main() -> None:
    in_c: dict[str, Callable[[list[Function]], Iterator[str]]]
    in_c = {"header": header, "bindings": bindings, "entries.c": entry_points}
    in_c["modules.c"] = module_entries
    for abi in ABIS:
        for write in (mpi_h, core_h, bindings_c, aliases_ld):
            in_c[f"{abi}/{write.__name__.replace('_', '.')}"] = partial(write, abi=abi)
    outputs = in_c | {"mpif.h": mpif_h, "muster_types.f90": types_module}
    outputs |= {f"{name}.f90": partial(module, name=name) for name in ("mpi", "mpi_f08")}
    if len(sys.argv) != 3 or sys.argv[1] not in outputs:
        sys.exit(USAGE)
    print(f"/* {NOTICE} */" if sys.argv[1] in in_c else f"! {NOTICE}")
    print(*outputs[sys.argv[1]](read_table(Path(sys.argv[2]))), sep="\n")


if __name__ == "__main__":
    main()
