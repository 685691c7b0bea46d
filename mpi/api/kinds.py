"""The kinds of parameter in api.txt: how each is declared in C, checked and passed on.

In the templates, {p} is the parameter's name, and {p}_ is a local variable for its converted value.
The helpers that they call are in arguments.h. "The implementation" is the function that a row names
after its arrow.

Names follow a pattern. A plural is an array, _out is an output, and _inout is both read and
written. A maybe_ kind lets through a value that the plain kind refuses.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Kind:
    c: str  # the declaration; empty if only the _c twin has the parameter
    large: str = ""  # the declaration in the _c twin, where it differs
    local: str = ""  # the declaration of {p}_, if one is needed
    checks: tuple[str, ...] = ()  # expressions that yield an error class, run before the call
    argument: str = "{p}"  # what the implementation is passed
    after: str = ""  # a statement that runs if the call succeeded
    failed: str = ""  # an expression that runs if it did not
    owner: str = ""  # the object whose error handler gets the call's errors, if this names one
    leads_to: str = ""  # the same, for a call that names none; it may be NULL
    absent: str = ""  # what the implementation is passed in the form that lacks the parameter


NOT_NULL = ('arguments_check_pointer({p}, "{p}")',)
NOT_NEGATIVE = ('arguments_check_count({p}, "{p}")',)


def pointer(c: str) -> Kind:
    """A pointer that must not be null."""
    return Kind(c, checks=NOT_NULL)


def wide_out(c: str, large: str, after: str) -> Kind:
    """An output that the implementation writes as an MPI_Count, and `after` stores."""
    return Kind(c, large, "MPI_Count {p}_ = 0", NOT_NULL, "&{p}_", after)


def wide_inout(c: str, large: str) -> Kind:
    """The same as wide_out, for a value that is also read."""
    loaded = (*NOT_NULL, "arguments_load_count(&{p}_, *{p})")
    return replace(wide_out(c, large, "ARGUMENTS_STORE_COUNT({p}, {p}_)"), checks=loaded)


def callback(c: str, large: str = "") -> Kind:
    """A callback that is passed as a generic function pointer, so one body serves several types."""
    return Kind(c, large, argument="(void (*)(void)){p}")


def numbers(c: str, large: str = "") -> Kind:
    """An array that is passed as a struct numbers, which hides the width of its items."""
    return Kind(c, large, argument="NUMBERS({p})")


KINDS: dict[str, Kind] = {
    # Numbers
    "int": Kind("int {p}"),
    "code": Kind("int {p}"),  # an error code that a call returns without running a handler
    "int_out": pointer("int *{p}"),
    "ints": Kind("const int {p}[]"),
    "ints_out": Kind("int {p}[]"),
    "length": Kind("int {p}", checks=NOT_NEGATIVE),
    "ranges": Kind("int {p}[][3]"),
    # Declared as pointers, because compilers warn if MPI_UNWEIGHTED is passed as an array.
    "weights": Kind("const int *{p}"),
    "weights_out": Kind("int *{p}"),
    "double": Kind("double {p}"),
    "aint": Kind("MPI_Aint {p}"),
    "aint_out": pointer("MPI_Aint *{p}"),
    "aint_displs": numbers("const MPI_Aint {p}[]"),
    "aints_out": Kind("MPI_Aint {p}[]"),
    "offset": Kind("MPI_Offset {p}"),
    "offset_out": pointer("MPI_Offset *{p}"),
    "big": Kind("MPI_Count {p}"),  # an MPI_Count even without _c
    "big_out": pointer("MPI_Count *{p}"),
    # Numbers that are wider in the _c twin
    "count": Kind("int {p}", "MPI_Count {p}", checks=NOT_NEGATIVE),
    "maybe_count": Kind("int {p}", "MPI_Count {p}"),  # the implementation checks it if it is used
    "stride": Kind("int {p}", "MPI_Count {p}"),
    "count_out": wide_out("int *{p}", "MPI_Count *{p}", "ARGUMENTS_STORE_COUNT({p}, {p}_)"),
    "count_inout": wide_inout("int *{p}", "MPI_Count *{p}"),
    "counts": numbers("const int {p}[]", "const MPI_Count {p}[]"),
    "displs": numbers("const int {p}[]", "const MPI_Aint {p}[]"),
    "bytes": Kind("MPI_Aint {p}", "MPI_Count {p}"),
    "bytes_out": wide_out("MPI_Aint *{p}", "MPI_Count *{p}", "*{p} = {p}_"),
    "bytes_inout": wide_inout("MPI_Aint *{p}", "MPI_Count *{p}"),
    "byte_displs": numbers("const MPI_Aint {p}[]", "const MPI_Count {p}[]"),
    "unit": Kind("int {p}", "MPI_Aint {p}"),  # a window's displacement unit
    "unit_out": wide_out("int *{p}", "MPI_Aint *{p}", "ARGUMENTS_STORE_COUNT({p}, {p}_)"),
    "large_only_count": Kind("", "MPI_Count {p}", absent="0"),
    "large_only_count_out": Kind("", "MPI_Count *{p}", checks=NOT_NULL, absent="NULL"),
    "large_only_counts_out": Kind("", "MPI_Count {p}[]", absent="NULL"),
    # Message envelopes and statuses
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
    "value": pointer("const void *{p}"),
    "text": pointer("const char *{p}"),
    "text_out": pointer("char *{p}"),
    "maybe_text": Kind("const char *{p}"),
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
    KINDS[f"t_{tool_type}_out"] = pointer(f"MPI_T_{tool_type} *{{p}}")

# Each type of handle, with its C type and the library's struct, if the bindings resolve it.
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
# The handles that have error handlers, and the object that holds the handler.
OWNERS = {"comm": "{p}_", "win": "{p}_", "session": "{p}_", "file": "arguments_file_object({p}_)"}


def handle_kinds(name: str, c: str, struct: str) -> dict[str, Kind]:
    """Returns the kinds for one type of handle. For "comm", the main ones are:

    comm          a handle that is resolved to its object
    maybe_comm    the same, but the null handle is allowed and becomes NULL
    comm_out      an object that the implementation outputs, for which the program gets a handle
    comm_kept     a pointer to a handle, which is resolved and left as it is
    comm_freed    the same, but it is set to the null handle afterwards
    comm_handle   a handle that is passed on unresolved, as are arrays of them and comm_inout
    """
    plain = {
        f"{name}_handle": Kind(f"{c} {{p}}"),
        f"{name}_handle_out": pointer(f"{c} *{{p}}"),
        f"{name}s": Kind(f"const {c} {{p}}[]"),
        f"{name}s_out": Kind(f"{c} {{p}}[]"),
        f"{name}s_inout": Kind(f"{c} {{p}}[]"),
    } | {f"{name}_{use}": pointer(f"{c} *{{p}}") for use in ("out", "inout")}
    if not struct:
        return plain
    local, null = f"struct {struct} *{{p}}_ = NULL", f"{c.upper()}_NULL"

    def resolved(handle: str) -> str:
        return f'ARGUMENTS_RESOLVE(handle_find, {handle}, HANDLE_{struct.upper()}, {{p}}_, "{{p}}")'

    by_value = Kind(f"{c} {{p}}", "", local, (resolved("{p}"),), "{p}_", owner=OWNERS.get(name, ""))
    by_pointer = replace(by_value, c=f"{c} *{{p}}", checks=(*NOT_NULL, resolved("*{p}")))
    publish = "request_publish" if name == "request" else "object_publish"
    published = f"*{{p}} = {{p}}_ ? {publish}({{p}}_) : {null}"
    optional = f"({{p}} == {null} ? MPI_SUCCESS : {resolved('{p}')})"
    return plain | {
        name: by_value,
        f"maybe_{name}": replace(by_value, checks=(optional,)),
        f"{name}_out": Kind(f"{c} *{{p}}", "", local, NOT_NULL, "&{p}_", published),
        f"{name}_kept": by_pointer,
        f"{name}_freed": replace(by_pointer, after=f"*{{p}} = {null}"),
    }


for handle, (c_type, struct_name) in HANDLES.items():
    KINDS |= handle_kinds(handle, c_type, struct_name)

KINDS |= {
    "hints": KINDS["maybe_info"],  # an info argument that may be MPI_INFO_NULL
    "file_or_null": replace(KINDS["maybe_file"], argument="arguments_file_object({p}_)"),
    # An invalid handle becomes NULL. These arguments are sometimes ignored, for example away from
    # the root, so the implementation decides whether that is an error.
    "maybe_type": Kind("MPI_Datatype {p}", argument="datatype_of({p})"),
    "maybe_op": Kind("MPI_Op {p}", argument="handle_find({p}, HANDLE_OP)"),
}

# These handles have no error handler, or are not resolved, but lead to an object that has one.
LEADS_TO = {
    "group group_freed": "arguments_session_of({p}_)",
    "request maybe_request request_kept": "{p}_ ? {p}_->owner : NULL",
    "request_handle": "arguments_request_owner(&{p})",
    "request_inout": "arguments_request_owner({p})",
    "message_inout": "{p} ? probe_comm_of(*{p}) : NULL",
    "comm_handle": "handle_find({p}, HANDLE_COMM)",
    "win_handle": "handle_find({p}, HANDLE_WIN)",
}
KINDS |= {
    n: replace(KINDS[n], leads_to=to) for names, to in LEADS_TO.items() for n in names.split()
}
# Some programs test these outputs, and not the error code.
for name, null in (("comm_out", "MPI_COMM_NULL"), ("type_out", "MPI_DATATYPE_NULL")):
    KINDS[name] = replace(KINDS[name], failed=f"({{p}} ? (void)(*{{p}} = {null}) : (void)0)")

# In C, the kinds on the right are the same as the one on the left. Fortran converts them
# differently: see fortran_kinds.py.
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

# The kinds on the right are the same as the one on the left in both C and Fortran. A front
# converts them differently, mostly because they may hold constants: see front_kinds.py.
SAME_BUT_FOR_FRONTS = {
    "int": """amode assertion error key lock_type order pvar_class rank split_type tag thread_level
        typeclass whence""",
    "int_out": """amode_out bind_out combiner_out comparison_out error_out key_inout key_out
        pvar_class_out rank_out scope_out tag_out thread_level_out topology_out verbosity_out""",
    "ints": "destinations distributions ranks sources",
    "ints_out": "contents_out destinations_out errors_out ranks_out sources_out",
    "inbuf": "location",
    "offset": "view_offset",
    "types_out": "event_types_out",
    "word": "root_word",
}
KINDS |= {n: KINDS[base] for base, names in SAME_BUT_FOR_FRONTS.items() for n in names.split()}
KINDS["root_word"] = replace(KINDS["word"], checks=())  # it may be null away from the root

# These are in the program's ABI; see direct.h.
KINDS["direct_type"] = replace(KINDS["maybe_type"], argument="direct_datatype_of({p})")
KINDS["direct_request_out"] = replace(
    KINDS["request_out"], after="direct_store_request({p}, request_publish({p}_))"
)
KINDS["direct_statuses_out"] = KINDS["statuses_out"]
