"""The kinds of parameter in api.txt: how each is declared, checked and handed on.

In the templates, {p} is the parameter's name. A local variable for it is called {p}_.
The functions that they name are in arguments.h.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Kind:
    c: str  # the declaration; empty if only the _c twin has the parameter
    large: str = ""  # the declaration in the _c twin, where it differs
    local: str = ""  # declares the resolved value
    checks: tuple[str, ...] = ()  # each yields an error class, before the call
    argument: str = "{p}"  # what the function is given
    after: str = ""  # runs if the call succeeded
    owner: str = ""  # if set, it is resolved first, and this object's handler gets any failure
    absent: str = ""  # what the function is given where the call has no such parameter


NOT_NULL = ('arguments_check_pointer({p}, "{p}")',)
NOT_NEGATIVE = ('arguments_check_count({p}, "{p}")',)


def pointer(c: str) -> Kind:
    return Kind(c, checks=NOT_NULL)


def wide_out(c: str, large: str, after: str) -> Kind:
    """An output that the function always gives as an MPI_Count."""
    return Kind(c, large, "MPI_Count {p}_ = 0", NOT_NULL, "&{p}_", after)


def wide_inout(c: str, large: str) -> Kind:
    loaded = (*NOT_NULL, "arguments_load_count(&{p}_, *{p})")
    return replace(wide_out(c, large, "ARGUMENTS_STORE_COUNT({p}, {p}_)"), checks=loaded)


def callback(c: str, large: str = "") -> Kind:
    """One that the function takes whatever its type."""
    return Kind(c, large, argument="(void (*)(void)){p}")


def numbers(c: str, large: str = "") -> Kind:
    """An array that the function sees through a view, whatever its width."""
    return Kind(c, large, argument="NUMBERS({p})")


KINDS: dict[str, Kind] = {
    # Numbers
    "int": Kind("int {p}"),
    "code": Kind("int {p}"),  # an error code
    "int_out": pointer("int *{p}"),
    "ints": Kind("const int {p}[]"),
    "ints_out": Kind("int {p}[]"),
    "length": Kind("int {p}", checks=NOT_NEGATIVE),
    "ranges": Kind("int {p}[][3]"),
    # Not arrays, or compilers would object to the special addresses that these may be.
    "weights": Kind("const int *{p}"),
    "weights_out": Kind("int *{p}"),
    "double": Kind("double {p}"),
    "aint": Kind("MPI_Aint {p}"),
    "aint_out": pointer("MPI_Aint *{p}"),
    "aint_displs": numbers("const MPI_Aint {p}[]"),
    "aints_out": Kind("MPI_Aint {p}[]"),
    "offset": Kind("MPI_Offset {p}"),
    "offset_out": pointer("MPI_Offset *{p}"),
    "big": Kind("MPI_Count {p}"),
    "big_out": pointer("MPI_Count *{p}"),
    # Numbers that are wider in the _c twin
    "count": Kind("int {p}", "MPI_Count {p}", checks=NOT_NEGATIVE),
    "maybe_count": Kind("int {p}", "MPI_Count {p}"),  # the function checks it where it matters
    "stride": Kind("int {p}", "MPI_Count {p}"),
    "count_out": wide_out("int *{p}", "MPI_Count *{p}", "ARGUMENTS_STORE_COUNT({p}, {p}_)"),
    "count_inout": wide_inout("int *{p}", "MPI_Count *{p}"),
    "counts": numbers("const int {p}[]", "const MPI_Count {p}[]"),
    "displs": numbers("const int {p}[]", "const MPI_Aint {p}[]"),
    "bytes": Kind("MPI_Aint {p}", "MPI_Count {p}"),
    "bytes_out": wide_out("MPI_Aint *{p}", "MPI_Count *{p}", "*{p} = {p}_"),
    "bytes_inout": wide_inout("MPI_Aint *{p}", "MPI_Count *{p}"),
    "byte_displs": numbers("const MPI_Aint {p}[]", "const MPI_Count {p}[]"),
    "unit": Kind("int {p}", "MPI_Aint {p}"),
    "unit_out": wide_out("int *{p}", "MPI_Aint *{p}", "ARGUMENTS_STORE_COUNT({p}, {p}_)"),
    "large_only_count": Kind("", "MPI_Count {p}", absent="0"),
    "large_only_count_out": Kind("", "MPI_Count *{p}", checks=NOT_NULL, absent="NULL"),
    "large_only_counts_out": Kind("", "MPI_Count {p}[]", absent="NULL"),
    # Envelopes
    "dest": Kind("int {p}", checks=('arguments_check_peer({p}, comm_, "{p}")',)),
    "source": Kind("int {p}", checks=("arguments_check_source({p}, comm_)",)),
    "root": Kind("int {p}", checks=("arguments_check_root({p}, comm_)",)),
    "sendtag": Kind("int {p}", checks=("arguments_check_send_tag({p})",)),
    "recvtag": Kind("int {p}", checks=("arguments_check_receive_tag({p})",)),
    "status": pointer("const MPI_Status *{p}"),
    "status_inout": pointer("MPI_Status *{p}"),
    "status_out": Kind("MPI_Status *{p}"),
    "statuses_out": Kind("MPI_Status *{p}"),
    # Memory and text
    "inbuf": Kind("const void *{p}"),
    "outbuf": Kind("void *{p}"),
    "pointer": Kind("void *{p}"),
    "pointer_out": pointer("void *{p}"),
    "text": pointer("const char *{p}"),
    "text_out": pointer("char *{p}"),
    "maybe_text_out": Kind("char *{p}"),
    "argc_inout": Kind("int *{p}"),
    "argv": Kind("char *{p}[]"),
    "argv_inout": Kind("char ***{p}"),
    "argvs": Kind("char **{p}[]"),
    "variadic": Kind("..."),
    # Callbacks with a _c form; the rest are below
    "op_function": callback("MPI_User_function *{p}", "MPI_User_function_c *{p}"),
    "conversion_function": callback(
        "MPI_Datarep_conversion_function *{p}", "MPI_Datarep_conversion_function_c *{p}"
    ),
}

CALLBACKS = """
    Copy Delete Comm_copy_attr Comm_delete_attr Type_copy_attr Type_delete_attr Win_copy_attr
    Win_delete_attr Comm_errhandler File_errhandler Session_errhandler Win_errhandler
"""
for name in CALLBACKS.split():
    KINDS[f"{name.lower()}_function"] = callback(f"MPI_{name}_function *{{p}}")
for name in ("Grequest_query", "Grequest_free", "Grequest_cancel", "Datarep_extent"):
    KINDS[f"{name.lower()}_function"] = Kind(f"MPI_{name}_function *{{p}}")

TOOL_TYPES = """
    cb_safety cvar_handle enum event_cb_function event_dropped_cb_function event_free_cb_function
    event_instance event_registration pvar_handle pvar_session source_order
"""
for tool_type in TOOL_TYPES.split():
    KINDS[f"t_{tool_type}"] = Kind(f"MPI_T_{tool_type} {{p}}")
    KINDS[f"t_{tool_type}_out"] = Kind(f"MPI_T_{tool_type} *{{p}}")

# Each kind of handle, its C type, and the library's struct for it, if the bindings look it up.
HANDLES = {
    "comm": ("MPI_Comm", "comm"),
    "errhandler": ("MPI_Errhandler", "errhandler"),
    "file": ("MPI_File", "file"),
    "group": ("MPI_Group", "group"),
    "info": ("MPI_Info", "info"),
    "message": ("MPI_Message", ""),
    "op": ("MPI_Op", "op"),
    "request": ("MPI_Request", "request"),
    "session": ("MPI_Session", "session"),
    "type": ("MPI_Datatype", "datatype"),
    "win": ("MPI_Win", "win"),
}
OWNERS = {"comm": "{p}_", "win": "{p}_", "session": "{p}_", "file": "arguments_file_object({p}_)"}


def handle_kinds(name: str, c: str, struct: str) -> dict[str, Kind]:
    plain = {
        f"{name}_handle": Kind(f"{c} {{p}}"),  # never resolved
        f"{name}_handle_out": pointer(f"{c} *{{p}}"),
        f"{name}s": Kind(f"const {c} {{p}}[]"),
        f"{name}s_out": Kind(f"{c} {{p}}[]"),
        f"{name}s_inout": Kind(f"{c} {{p}}[]"),
    } | {f"{name}_{use}": pointer(f"{c} *{{p}}") for use in ("out", "inout")}
    if not struct:
        return plain
    local, null = f"struct {struct} *{{p}}_ = NULL", f"{c.upper()}_NULL"

    def resolved(handle: str) -> str:
        return f'ARGUMENTS_RESOLVE({handle}, HANDLE_{struct.upper()}, {{p}}_, "{{p}}")'

    by_value = Kind(f"{c} {{p}}", "", local, (resolved("{p}"),), "{p}_", owner=OWNERS.get(name, ""))
    by_pointer = replace(by_value, c=f"{c} *{{p}}", checks=(*NOT_NULL, resolved("*{p}")))
    publish = "request_publish" if name == "request" else "object_publish"
    published = f"*{{p}} = {{p}}_ ? {publish}({{p}}_) : {null}"
    optional = f"({{p}} == {null} ? MPI_SUCCESS : {resolved('{p}')})"
    return plain | {
        name: by_value,
        f"maybe_{name}": replace(by_value, checks=(optional,)),  # NULL for the null handle
        f"{name}_out": Kind(f"{c} *{{p}}", "", local, NOT_NULL, "&{p}_", published),
        f"{name}_kept": by_pointer,
        f"{name}_freed": replace(by_pointer, after=f"*{{p}} = {null}"),
    }


for handle, (c_type, struct_name) in HANDLES.items():
    KINDS |= handle_kinds(handle, c_type, struct_name)

KINDS |= {
    "hints": KINDS["maybe_info"],
    "file_or_null": replace(KINDS["maybe_file"], argument="arguments_file_object({p}_)"),
    # NULL if invalid: the function complains where it matters
    "maybe_type": Kind("MPI_Datatype {p}", argument="datatype_of({p})"),
    "maybe_op": Kind("MPI_Op {p}", argument="handle_find({p}, HANDLE_OP)"),
}

# Kinds that only Fortran tells apart from the one on the left
SAME_IN_C = {
    "int": "flag argc",
    "int_out": "flag_out index_out text_length_inout",
    "ints": "flags",
    "ints_out": "flags_out indices_out",
    "pointer": "attribute old_attribute logical",
    "pointer_out": "attribute_out old_attribute_out logical_out buffer_out",
    "text": "word",
    "argv": "own_argv",
    "types": "types_to_peers types_from_peers types_to_neighbours types_from_neighbours",
}
KINDS |= {name: KINDS[base] for base, names in SAME_IN_C.items() for name in names.split()}
