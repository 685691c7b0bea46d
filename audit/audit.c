/* audit.c - makes glibc's loader take Muster's library for another MPI's (see rtld-audit(7)).
 *
 * Under `--library muster` each rank has this library in LD_AUDIT, so the loader shows it every
 * library that it is about to look for. Nothing else would do: LD_LIBRARY_PATH loses to DT_RPATH
 * and to a path given to dlopen, and LD_PRELOAD would have to guess the family.
 *
 * The loader holds its lock during these calls, so the state here needs none. */
#include <stdint.h>

#include "audit/freestanding.h"
#include "audit/location.h"
#include "audit/names.h"
#include "audit/object.h"

#define EXPORTED __attribute__((visibility("default")))

enum {
    NAME_AS_GIVEN =
        1, /* LA_SER_ORIG, which musl's header lacks; the others are steps of a search */
    STATUS_CANNOT_RUN = 126,
    MAX_NAME = 64,
    MAX_PATH = 4096,
};

static char folder[AUDIT_MAX_PATH + 1]; /* this library's, with its last slash; "" if unknown */
static enum family front;               /* the one that this process has been given, if any */
static struct {
    bool is_running, saw_debian_mpich, saw_open_mpi;
} probe; /* see note_probe */

/* glibc gives constructors the environment. The loader has no other way to tell us our own path. */
__attribute__((constructor)) static void find_folder(int argc, char **argv, char **variables)
{
    for (; *variables && !*folder; variables++) {
        const char *entry = after(*variables, "LD_AUDIT=");
        for (const char *next = entry; next && *next && !*folder; next++) {
            if (*next == ':')
                entry = next + 1;
            else if (after(next, "/" AUDIT_FILE) && next - entry < AUDIT_MAX_PATH)
                append(folder, folder + (next - entry) + 1, entry);
        }
    }
}

/* Choosing libraries */

static bool needs_front(const char *library)
{
    enum family family = names_family(base_name(library));
    return family == FAMILY_MPICH || family == FAMILY_OPEN_MPI;
}

static bool needs_open_mpi(const char *library)
{
    return names_family(base_name(library)) == FAMILY_OPEN_MPI;
}

/* Such as ompi_info and mpichversion, which need the real libraries and start no MPI job. */
static bool is_part_of_an_mpi(const struct link_map *object)
{
    return object_find_import(object, names_is_internal);
}

static const char *replace(enum family family)
{
    static char path[sizeof folder + MAX_NAME];
    const char *end = path + sizeof path - 1;
    append(append(path, end, folder), end, names_replacement(family));
    front = front || family == FAMILY_STANDARD ? front : family;
    probe.is_running = false;
    return path;
}

static bool exists_beside(const char *path, const char *name)
{
    static char other[MAX_PATH];
    size_t length = (size_t)(base_name(path) - path);
    if (length >= sizeof other - MAX_NAME)
        return false;
    append(append(other, other + length, path), other + sizeof other - 1, name);
    return file_exists(other);
}

/* A program that asks for libmpi.so does not know which MPI there is. mpi4py tries that name,
 * libmpi.so.12 and libmpi.so.40 in turn, first in some folders and then on the search path. */
static void note_probe(const char *name, unsigned flag)
{
    if (!is_same(base_name(name), "libmpi.so"))
        return;
    probe.is_running = true;
    probe.saw_debian_mpich |= flag != NAME_AS_GIVEN && exists_beside(name, "libmpich.so.12");
    probe.saw_open_mpi |= flag != NAME_AS_GIVEN && exists_beside(name, "libmpi.so.40");
}

/* A probe must find the family that is installed, since modules that the program loads later are
 * linked to that one, and a process can have only one front. So absent libraries stay absent, until
 * the probe's last try. Debian's MPICH counts as libmpi.so.12, though it has another soname. */
static const char *answer_probe(const char *name, enum family family)
{
    if (front)
        return family == front ? replace(family) : NULL;
    bool is_found = name != base_name(name) ? file_exists(name)
                                            : family == FAMILY_OPEN_MPI ||
                                                  (probe.saw_debian_mpich && !probe.saw_open_mpi);
    return is_found ? replace(family) : name;
}

static enum family family_of(const char *name, const struct link_map *asker)
{
    static char soname[MAX_NAME];
    const char *base = base_name(name);
    if (names_is_open_mpi_runtime(base))
        return object_find_needed(asker, needs_open_mpi) ? FAMILY_OPEN_MPI : FAMILY_NONE;
    if (!names_is_unversioned(base))
        return names_family(base);
    /* Without a path, the loader goes on to search, and shows us each file that it tries. It
     * then lists the replacement under that file's name. */
    bool is_known = name != base && object_read_soname(name, soname, sizeof soname);
    return is_known ? names_family(soname) : FAMILY_NONE;
}

/* Returns the file to load for `name`, or NULL for none. The cookie is the object that asks. */
EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    const struct link_map *asker = (const struct link_map *)*cookie;
    enum family family = family_of(name, asker);
    note_probe(name, flag);
    if (!family || is_part_of_an_mpi(asker))
        return (char *)name;
    bool is_probe =
        probe.is_running && family != FAMILY_STANDARD && !object_find_needed(asker, needs_front);
    return (char *)(is_probe ? answer_probe(name, family) : replace(family));
}

/* Refusing what a front cannot run */

static void refuse(const struct link_map *object, const char *what, const char *symbol,
                   const char *remedy)
{
    static char program[MAX_PATH], line[2 * MAX_PATH];
    const char *file = object->l_name;
    if (!*file && system_call(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)program,
                              sizeof program - 1) > 0)
        file = program;
    const char *parts[] = { "muster: ",
                            *file ? file : "this program",
                            " uses ",
                            what,
                            " (",
                            symbol,
                            "), which --library muster cannot replace; use --library own, or ",
                            remedy };
    char *next = line;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        next = append(next, line + sizeof line - 1, parts[i]);
    *next++ = '\n';
    /* If stderr is gone, the exit status is all that can be said. */
    (void)system_call(SYS_write, STDERR_FILENO, (long)line, next - line, 0);
    (void)system_call(SYS_exit_group, STATUS_CANNOT_RUN, 0, 0, 0);
}

/* The loader would report only an undefined symbol, and perhaps not until it is called. Returns 0,
 * which asks to hear nothing of the object's symbols. */
EXPORTED unsigned la_objopen(struct link_map *map, long lmid, uintptr_t *cookie)
{
    if (after(base_name(map->l_name), "libmpi_ilp64.so"))
        refuse(map, "Intel MPI's interface for 8-byte integers", "-ilp64",
               "build the program with 4-byte integers");
    if (!object_find_needed(map, needs_front) || is_part_of_an_mpi(map))
        return 0;
    const char *symbol = object_find_import(map, names_is_f08);
    if (symbol)
        refuse(map, "another MPI's module mpi_f08", symbol, "build it with Muster's mpifort");
    /* Without that library, a namespace or class called MPI is the program's own. */
    if (object_find_needed(map, names_is_cxx_library) &&
        (symbol = object_find_import(map, names_is_missing_cxx)))
        refuse(map, "another MPI's C++ classes", symbol, "build it with MPI's C interface");
    return 0;
}

/* All versions of the interface agree on the calls above. 0 makes the loader drop this library. */
EXPORTED unsigned la_version(unsigned version)
{
    return *folder ? version : 0;
}
