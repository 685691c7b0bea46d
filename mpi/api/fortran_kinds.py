"""How each kind of parameter is declared in Fortran, and converted for the C interface.

In the templates, {p} is the parameter's name and {first} that of the call's first parameter.
{p}_ is a local variable for its converted value. The helpers are in mpi/fortran/convert.h.
"""

from dataclasses import dataclass, replace

from kinds import HANDLES, KINDS, SAME_BUT_FOR_FRONTS


@dataclass(frozen=True)
class FortranKind:
    fortran: str  # the declaration; empty if Fortran has no such parameter
    c: str = "int"  # the C type that the entry point gets a pointer to
    argument: str = "{p}"  # what the PMPI_ function is passed
    before: str = ""  # statements that run before the call
    after: str = ""  # statements that run after it, even if it failed
    by_hand: bool = False  # an entry point with such a parameter is written in mpi/fortran/

    @property
    def has_hidden_length(self) -> bool:
        """Whether gfortran passes the string's length after the other arguments."""
        return self.fortran.startswith("character")


INTEGER, INTEGERS, LOGICAL = "integer :: {p}", "integer :: {p}(*)", "logical :: {p}"
ADDRESS = "integer(MPI_ADDRESS_KIND) :: {p}"
TEXT, PROCEDURE = "character(*) :: {p}", "external :: {p}"
# A choice buffer, which accepts any type and rank. Without TARGET, gfortran would assume that the
# library does not keep the address, and could drop or move the program's later loads and stores.
ANYTHING = "!GCC$ ATTRIBUTES NO_ARG_CHECK :: {p}\ntype(*), target :: {p}(*)"
STATUS = FortranKind("integer :: {p}(MPI_STATUS_SIZE)", argument="convert_status({p})")


def text_in(convert: str) -> FortranKind:
    """An input string. The expression `convert` makes a C string, which is freed afterwards."""
    return FortranKind(TEXT, "char", "{p}_", f"char *{{p}}_ = {convert}", "free({p}_)")


def handles_in(kind: str, length: str, after: str = "") -> FortranKind:
    """An array of REQUESTS or TYPES. `length` is a C expression for how many there are."""
    before = (
        "struct convert_handles {p}_; "
        f"convert_handles_load(&{{p}}_, CONVERT_{kind}, {{p}}, {length})"
    )
    return FortranKind(
        INTEGERS, "int", "(void *){p}_.items", before, after + "convert_handles_free(&{p}_)"
    )


STORE_HANDLES, COMM = "convert_handles_store({p}, &{p}_); ", "CONVERT_F2C(Comm, *comm)"


def at_root(count: str) -> str:
    """At other ranks, the spawn calls' arrays may hold anything."""
    return f"peers_is_root({COMM}, *root) ? {count} : 0"


def lists_in(shape: str, result: str, count: str) -> FortranKind:
    """An array of strings, which is converted to one "list" of `count`, or to so many "lists"."""
    before = f"__auto_type {{p}}_ = convert_{result}_f2c({{p}}, {{p}}_size, {count})"
    return FortranKind(TEXT + shape, "char", "{p}_", before, f"convert_{result}_free({{p}}_)")


# Each key lists the kinds that share one conversion.
ROWS = {
    # Numbers
    "int code length count maybe_count stride unit dest source root sendtag recvtag": FortranKind(
        INTEGER, argument="*{p}"
    ),
    "int_out count_out count_inout unit_out": FortranKind(INTEGER),
    "ints ints_out counts displs": FortranKind(INTEGERS),
    "ranges": FortranKind("integer :: {p}(3, *)", argument="(int (*)[3]){p}"),
    "weights weights_out": FortranKind(INTEGERS, argument="convert_weights({p})"),
    "double": FortranKind("real(8) :: {p}", "double"),
    "aint bytes": FortranKind(ADDRESS, "MPI_Aint", "*{p}"),
    "aint_out bytes_out bytes_inout pointer_out": FortranKind(ADDRESS, "MPI_Aint"),
    "aint_displs aints_out byte_displs": FortranKind(ADDRESS + "(*)", "MPI_Aint"),
    "offset": FortranKind("integer(MPI_OFFSET_KIND) :: {p}", "MPI_Offset", "*{p}"),
    "offset_out": FortranKind("integer(MPI_OFFSET_KIND) :: {p}", "MPI_Offset"),
    "big large_only_count": FortranKind("integer(MPI_COUNT_KIND) :: {p}", "MPI_Count", "*{p}"),
    "large_only_counts_out": FortranKind("integer(MPI_COUNT_KIND) :: {p}(*)", "MPI_Count"),
    "big_out large_only_count_out": FortranKind("integer(MPI_COUNT_KIND) :: {p}", "MPI_Count"),
    # gfortran's LOGICAL is an int that holds 0 or 1, as the library's flags do.
    "flag": FortranKind(LOGICAL, argument="*{p}"),
    "flag_out logical logical_out": FortranKind(LOGICAL),
    "flags flags_out": FortranKind(LOGICAL + "(*)"),
    # Fortran numbers requests from 1. The outputs are preset in case the call fails.
    "index_out": FortranKind(
        INTEGER, before="*{p} = MPI_UNDEFINED", after="convert_indices_c2f({p}, 1)"
    ),
    "indices_out": FortranKind(
        INTEGERS, before="*outcount = 0", after="convert_indices_c2f({p}, *outcount)"
    ),
    "status status_inout status_out": STATUS,
    "statuses_out": replace(STATUS, fortran="integer :: {p}(MPI_STATUS_SIZE, *)"),
    # Memory and text
    "inbuf outbuf pointer": FortranKind(ANYTHING, "void", "convert_buffer({p})"),
    "buffer_out": FortranKind(ANYTHING, "void", "&{p}_", "void *{p}_"),  # Fortran gets no address
    "text": text_in("convert_string_f2c({p}, {p}_size)"),
    "maybe_text": text_in("convert_string_f2c({p}, {p}_size)"),
    "word": text_in("convert_trimmed_string_f2c({p}, {p}_size)"),
    "text_out maybe_text_out": FortranKind(
        TEXT,
        "char",
        "convert_string_prepare({p}_)",
        "char {p}_[CONVERT_MAX_STRING]",
        "convert_string_c2f({p}, {p}_size, {p}_)",
    ),
    "text_length_inout": FortranKind(  # only C counts the terminator
        INTEGER,
        "int",
        "&{p}_",
        "int {p}_ = convert_length_f2c(*{p})",
        "if ({p}_ > 0) *{p} = {p}_ - 1",
    ),
    "argc argc_inout argv_inout own_argv variadic": FortranKind("", argument="0"),
    # Only the spawn calls have these.
    "argv": replace(lists_in("(*)", "lists", at_root("1")), argument="{p}_ ? *{p}_ : NULL"),
    "argvs": lists_in("(count, *)", "lists", at_root("*count")),
    "infos": handles_in("INFOS", at_root("*count")),
    # Arrays of handles
    "requests": handles_in("REQUESTS", "*{first}"),
    "requests_inout": handles_in("REQUESTS", "*{first}", STORE_HANDLES),
    "types": handles_in("TYPES", "*{first}"),
    "types_out": handles_in("TYPES", "*max_datatypes", STORE_HANDLES),
    "types_to_peers": handles_in(
        "TYPES", f"convert_buffer(sendbuf) == MPI_IN_PLACE ? 0 : peers_count({COMM})"
    ),
    "types_from_peers": handles_in("TYPES", f"peers_count({COMM})"),
    "types_to_neighbours": handles_in("TYPES", f"peers_count_neighbours({COMM}).out"),
    "types_from_neighbours": handles_in("TYPES", f"peers_count_neighbours({COMM}).in"),
    # Attribute values and callbacks' extra state. The old_ kinds belong to the deprecated calls.
    "attribute attribute_out": FortranKind(ADDRESS, by_hand=True),
    "old_attribute old_attribute_out": FortranKind(INTEGER, by_hand=True),
}
FORTRAN_KINDS = {name: kind for names, kind in ROWS.items() for name in names.split()}
for base, names in SAME_BUT_FOR_FRONTS.items():
    FORTRAN_KINDS |= dict.fromkeys(names.split(), FORTRAN_KINDS[base])

# Operations and error handlers take only pointers, so the library calls Fortran's directly.
for name in KINDS:
    if name.endswith("_function"):
        made = "op_" if name == "op_function" else "errhandler_" if "errhandler" in name else ""
        FORTRAN_KINDS[name] = FortranKind(
            PROCEDURE,
            "procedure",
            f"({KINDS[name].c.format(p='')}){{p}}",
            after=made and f"CONVERT_MARK_FORTRAN({made[:-1].title()}, {made})",
        )

for name, (c_type, _) in HANDLES.items():
    handle = c_type.removeprefix("MPI_")
    by_value = FortranKind(INTEGER, argument=f"CONVERT_F2C({handle}, *{{p}})")
    out = FortranKind(
        INTEGER,
        "int",
        "&{p}_",
        f"{c_type} {{p}}_ = {c_type.upper()}_NULL",
        f"*{{p}} = CONVERT_C2F({handle}, {{p}}_)",
    )
    inout = replace(
        out,
        before=f"{c_type} {{p}}_ = {by_value.argument}",
        after=f"convert_handle_update({{p}}, CONVERT_C2F({handle}, {{p}}_))",
    )
    FORTRAN_KINDS |= dict.fromkeys([name, f"maybe_{name}", f"{name}_handle"], by_value)
    FORTRAN_KINDS |= dict.fromkeys([f"{name}_out", f"{name}_handle_out"], out)
    FORTRAN_KINDS |= dict.fromkeys([f"{name}_inout", f"{name}_kept", f"{name}_freed"], inout)

FORTRAN_KINDS |= {"hints": FORTRAN_KINDS["info"], "file_or_null": FORTRAN_KINDS["file"]}

# These parameters have ordinary kinds in C, but their own rules in Fortran.
BY_NAME = dict.fromkeys(["command", "port_name", "service_name"], FORTRAN_KINDS["word"]) | {
    "commands": lists_in("(*)", "list", at_root("*count")),
    "errcodes": FortranKind(INTEGERS, argument="convert_errcodes({p})"),
    "f_status": STATUS,
    "f08_status": replace(STATUS, fortran="type(MPI_Status) :: {p}"),
}


def widened(name: str) -> FortranKind:
    """Returns a kind as the large-count form of a call has it."""
    kind, large = FORTRAN_KINDS[name], KINDS[name].large
    if name.endswith("_function") and large:
        return replace(kind, argument=f"({large.format(p='')}){{p}}")
    if not large:
        return kind
    c, fortran = ("MPI_Count", "COUNT") if "MPI_Count" in large else ("MPI_Aint", "ADDRESS")
    entity = kind.fortran.partition("::")[2]
    return replace(kind, fortran=f"integer(MPI_{fortran}_KIND) ::{entity}", c=c)
