#include "mpi/fortran/sentinels.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/strings.h"

/* GNU ld lets this override a common symbol only if it is in a section with contents. gfortran
 * expects this alignment when it compiles for AVX-512. */
__attribute__((section(".data"), aligned(64))) struct sentinels muster_special_ = { 0 };

EXPORTED MPI_Fint *MPI_F_STATUS_IGNORE = muster_special_.status_ignore;
EXPORTED MPI_Fint *MPI_F_STATUSES_IGNORE = muster_special_.statuses_ignore;

/* The distinct copies that were loaded at one time. */
struct copies {
    unsigned long long generation; /* how many objects had been loaded or unloaded by then */
    size_t count;
    const struct sentinels **items;
};

bool sentinels_are_global;

static struct copies known;
static pthread_mutex_t known_mutex = PTHREAD_MUTEX_INITIALIZER;

/* Returns the copy in a loaded object or else in what it depends on, or NULL. A null path stands
 * for the global scope. */
static const struct sentinels *copy_in(const char *path)
{
    void *object = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    const struct sentinels *copy = object ? dlsym(object, "muster_special_") : NULL;
    if (object)
        (void)dlclose(object); /* the copy is only compared with, so a failure does no harm */
    (void)dlerror();           /* or the program would take our error for one of its own */
    return copy;
}

__attribute__((constructor)) static void check_scope(void)
{
    sentinels_are_global = copy_in(NULL) != NULL;
}

static int read_generation(struct dl_phdr_info *object, size_t size, void *generation)
{
    *(unsigned long long *)generation = object->dlpi_adds + object->dlpi_subs;
    return 1; /* every object would give the same */
}

static int add_path(struct dl_phdr_info *object, size_t size, void *paths)
{
    strings_add(paths, object->dlpi_name);
    return 0;
}

static bool holds(const struct sentinels *copy, const void *address)
{
    return (uintptr_t)address - (uintptr_t)copy < sizeof *copy;
}

static const struct sentinels *find(const struct copies *copies, const void *address)
{
    for (size_t i = 0; i < copies->count; i++)
        if (holds(copies->items[i], address))
            return copies->items[i];
    return NULL;
}

/* The paths are listed first, because dlopen must not be called inside dl_iterate_phdr. */
COLD static struct copies list_copies(unsigned long long generation)
{
    struct strings paths = { 0 };
    dl_iterate_phdr(add_path, &paths);
    struct copies copies = { generation, 0, alloc_zeroed(paths.count, sizeof *copies.items) };
    for (size_t i = 0; i < paths.count; i++) {
        const struct sentinels *copy = copy_in(paths.items[i]);
        if (copy && !find(&copies, copy))
            copies.items[copies.count++] = copy;
    }
    strings_free(&paths);
    return copies;
}

/* A default mutex cannot fail. It is not held around dlopen, since a plugin's constructor holds the
 * dynamic linker's lock and may call MPI. */
const struct sentinels *sentinels_search(const void *address)
{
    if (holds(&muster_special_, address))
        return &muster_special_;
    unsigned long long generation = 0;
    dl_iterate_phdr(read_generation, &generation);
    (void)pthread_mutex_lock(&known_mutex);
    if (known.generation != generation) {
        (void)pthread_mutex_unlock(&known_mutex);
        struct copies current = list_copies(generation);
        (void)pthread_mutex_lock(&known_mutex);
        free(known.items);
        known = current;
    }
    const struct sentinels *copy = find(&known, address);
    (void)pthread_mutex_unlock(&known_mutex);
    return copy ? copy : &muster_special_;
}
