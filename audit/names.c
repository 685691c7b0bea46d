#include "audit/names.h"

#include "audit/freestanding.h"

/* A stem that ends in '*' stands for all that start so. Debian adds the compiler's name to some. */
static const struct {
    const char *stem, *version;
    enum family family;
} libraries[] = {
    { "libmpi", ".12", FAMILY_MPICH },           { "libmpich", ".12", FAMILY_MPICH },
    { "libmpifort", ".12", FAMILY_MPICH },       { "libmpichfort", ".12", FAMILY_MPICH },
    { "libmpichf90", ".12", FAMILY_MPICH },      { "libmpicxx", ".12", FAMILY_MPICH },
    { "libmpichcxx", ".12", FAMILY_MPICH },      { "libmpi", ".40", FAMILY_OPEN_MPI },
    { "libmpi_mpifh*", ".40", FAMILY_OPEN_MPI }, { "libmpi_usempi*", ".40", FAMILY_OPEN_MPI },
    { "libmpi_cxx", ".40", FAMILY_OPEN_MPI },    { "libmpi_abi", ".1", FAMILY_STANDARD },
};

enum { LIBRARY_COUNT = sizeof libraries / sizeof *libraries };

/* Returns what follows ".so" in the name, or NULL if its stem is another. */
static const char *version_of(const char *library, const char *stem)
{
    for (; *stem && *stem != '*'; library++, stem++)
        if (*library != *stem)
            return NULL;
    while (*stem && *library && *library != '.')
        library++;
    return after(library, ".so");
}

enum family names_family(const char *library)
{
    for (int i = 0; i < LIBRARY_COUNT; i++) {
        const char *version = version_of(library, libraries[i].stem);
        const char *rest = version ? after(version, libraries[i].version) : NULL;
        if (rest && (!*rest || *rest == '.'))
            return libraries[i].family;
    }
    return FAMILY_NONE;
}

const char *names_replacement(enum family family)
{
    return family == FAMILY_MPICH      ? "libmuster_mpich.so"
           : family == FAMILY_OPEN_MPI ? "libmuster_openmpi.so"
                                       : "../libmpi_abi.so.1";
}

bool names_is_unversioned(const char *library)
{
    for (int i = 0; i < LIBRARY_COUNT; i++) {
        const char *version = version_of(library, libraries[i].stem);
        if (version && !*version)
            return true;
    }
    return false;
}

bool names_is_open_mpi_runtime(const char *library)
{
    return after(library, "libopen-pal.so.") || after(library, "libopen-rte.so.");
}

bool names_is_cxx_library(const char *library)
{
    return names_family(library) && contains(library, "cxx");
}

bool names_is_internal(const char *symbol)
{
    return after(symbol, "opal_") || after(symbol, "orte_") || after(symbol, "MPII_Version_");
}

/* Such as mpi_init_f08_, pmpir_send_f08ts_, __mpi_f08_types_MOD_commeq and ompi_f08_mpi_sum. */
bool names_is_f08(const char *symbol)
{
    return (after(symbol, "mpi") || after(symbol, "pmpi") || after(symbol, "__mpi_f08_") ||
            after(symbol, "ompi_f08_")) &&
           (contains(symbol, "_f08_") || contains(symbol, "_f08ts_"));
}

bool names_is_missing_cxx(const char *symbol)
{
    /* Open MPI 4's header makes every C++ program import these. */
    if (is_same(symbol, "_ZN3MPI4CommC1Ev") || is_same(symbol, "_ZN3MPI4CommC2Ev") ||
        is_same(symbol, "_ZN3MPI3Win4FreeEv") || is_same(symbol, "_ZN3MPI8Datatype4FreeEv"))
        return false;
    /* Members and objects, const members, virtual tables, and type information. */
    return after(symbol, "_ZN3MPI") || after(symbol, "_ZNK3MPI") || after(symbol, "_ZTVN3MPI") ||
           after(symbol, "_ZTIN3MPI");
}
