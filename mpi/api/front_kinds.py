"""How a front converts each kind of parameter for the core. Kinds that are not here pass unchanged.

In the templates, {p} is the parameter's name, {first} that of the call's first parameter, and {key}
that of its attribute key. {p}_ is a local variable for the converted value, and rc is the core's
result. The helpers are in mpi/front/convert.h, and those for constants come from front_values.py.

An output starts as a value that the core never writes, and is stored only if that has changed. So
the program sees just what the core wrote, whether or not the call succeeded.
"""

from dataclasses import dataclass, replace

from kinds import HANDLES


@dataclass(frozen=True)
class FrontKind:
    argument: str = "{p}"  # what the core is passed
    before: str = ""  # statements that run before the call
    after: str = ""  # statements that run after it, even if it failed
    by_hand: bool = False  # an entry point with such a parameter is in mpi/front/callbacks.c


def output(c: str, unset: str, convert: str) -> FrontKind:
    """An output of the core's type `c`. A null pointer stays null, for the core to refuse."""
    return FrontKind(
        "{p} ? &{p}_ : NULL",
        f"const {c} {{p}}_was = {unset}; {c} {{p}}_ = {{p}}_was",
        f"if ({{p}}_ != {{p}}_was) *{{p}} = {convert}",
    )


def array(items: str, length: str, load: str = "load", store: str = "") -> FrontKind:
    """An array, for which convert.h has front_LOAD_ITEMS and perhaps front_STORE_ITEMS."""
    stores = f"front_{store}_{items}({{p}}, &{{p}}_); " if store else ""
    return FrontKind(
        "{p}_.items",
        f"struct front_array {{p}}_; front_{load}_{items}(&{{p}}_, {{p}}, {length})",
        stores + "front_array_free(&{p}_)",
    )


def ranks_out(length: str) -> FrontKind:
    return FrontKind(after=f"if (rc == MPI_SUCCESS) front_convert_ranks({{p}}, {length})")


STATUS = FrontKind(
    "front_load_status(&{p}_, {p})",
    "struct abi_status {p}_",
)

# Each key lists the kinds that share one conversion.
ROWS = {
    "dest source root": FrontKind("rank_to_core({p})"),
    "sendtag recvtag": FrontKind("tag_to_core({p})"),
    "key_inout": output("int", "{p} ? key_to_core(*{p}) : 0", "key_from_core({p}_)"),
    "view_offset": FrontKind("{p} == MPI_DISPLACEMENT_CURRENT ? CORE_DISPLACEMENT_CURRENT : {p}"),
    "ranks": array("ranks", "n"),
    "sources": array("ranks", "indegree"),
    "destinations": array("ranks", "outdegree"),
    "ranks_out": ranks_out("n"),
    "sources_out": ranks_out("MIN(maxindegree, peers_count_neighbours(comm).in)"),
    "destinations_out": ranks_out("MIN(maxoutdegree, peers_count_neighbours(comm).out)"),
    "errors_out": FrontKind(),  # the core converts these, since only it knows how many there are
    "distributions": array("distributions", "ndims"),
    "contents_out": FrontKind(after="if (rc == MPI_SUCCESS) front_convert_contents(type, {p})"),
    # Special addresses
    "inbuf outbuf": FrontKind("front_buffer({p})"),
    "buffer_out": FrontKind(after="if (rc == MPI_SUCCESS) front_convert_detached({p})"),
    "weights weights_out": FrontKind("front_weights({p})"),
    "t_pvar_handle": FrontKind("front_pvar_handle({p})"),
    "attribute_out old_attribute_out": FrontKind(
        after="if (rc == MPI_SUCCESS && *flag) front_convert_attribute({key}, {p})"
    ),
    # Statuses
    "status": STATUS,
    "status_inout": replace(STATUS, after="if (rc == MPI_SUCCESS) front_store_status({p}, &{p}_)"),
    "status_out": replace(
        STATUS, argument="front_prepare_status(&{p}_, {p})", after="front_store_status({p}, &{p}_)"
    ),
    "statuses_out": array("statuses", "{first}", "prepare", "store"),
    # Arrays of handles
    "requests": array("requests", "{first}"),
    "requests_inout": array("requests", "{first}", store="store"),
    "infos": array("infos", "peers_is_root(comm, root) ? {first} : 0"),
    "types": array("types", "{first}"),
    "types_out": array("types", "max_datatypes", "prepare", "store"),
    "event_types_out": array("types", "num_elements ? *num_elements : 0", "prepare", "store"),
    "types_to_peers": array("types", "sendbuf == MPI_IN_PLACE ? 0 : peers_count(comm)"),
    "types_from_peers": array("types", "peers_count(comm)"),
    "types_to_neighbours": array("types", "peers_count_neighbours(comm).out"),
    "types_from_neighbours": array("types", "peers_count_neighbours(comm).in"),
    # The core converts these: see direct.h.
    "direct_type": FrontKind("FRONT_BITS({p})"),
    "direct_request_out": FrontKind("(core_handle *){p}"),
    "direct_statuses_out": FrontKind("front_is_ignored({p}) ? NULL : (void *)&{p}->MPI_SOURCE"),
    # The core converts for the callbacks that have no extra state: see mpi/core/abi_values.h.
    "grequest_query_function conversion_function": FrontKind(by_hand=True),
}
FRONT_KINDS = {name: kind for names, kind in ROWS.items() for name in names.split()}

# The sets of constants in front_values.txt that an integer argument may be one of.
SETS = """
    amode assertion bind combiner comparison error key lock_type order pvar_class rank scope
    split_type tag thread_level topology typeclass verbosity whence
"""
for name in SETS.split():
    FRONT_KINDS[name] = FrontKind(f"{name}_to_core({{p}})")
    FRONT_KINDS[f"{name}_out"] = output("int", "ABI_UNSET", f"{name}_from_core({{p}}_)")

for name, (c_type, _) in HANDLES.items():
    to_core = f"FRONT_TO_CORE({c_type.removeprefix('MPI_')}, "
    from_core = f"({c_type})front_from_core({{p}}_)"
    by_value = FrontKind(to_core + "{p})")
    out = output("core_handle", "0", from_core)
    inout = output("core_handle", f"{{p}} ? {to_core}*{{p}}) : 0", from_core)
    FRONT_KINDS |= dict.fromkeys([name, f"maybe_{name}", f"{name}_handle"], by_value)
    FRONT_KINDS |= dict.fromkeys([f"{name}_out", f"{name}_handle_out"], out)
    FRONT_KINDS |= dict.fromkeys([f"{name}_inout", f"{name}_kept", f"{name}_freed"], inout)

FRONT_KINDS |= {"hints": FRONT_KINDS["info"], "file_or_null": FRONT_KINDS["file"]}
