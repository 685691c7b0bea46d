#include "mpi/fortran/sentinels.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/strings.h"

/* GNU ld lets this override a common symbol only if it is in a section with contents. gfortran
 * expects this alignment when it compiles for AVX-512. */
#define DEFINE(block, size)                                                                        \
    __attribute__((section(".data"), aligned(64))) char(block)[size] = { 0 };
SENTINEL_BLOCKS(DEFINE)

EXPORTED MPI_Fint *MPI_F_STATUS_IGNORE = (MPI_Fint *)SENTINEL_OF_STATUS;
EXPORTED MPI_Fint *MPI_F_STATUSES_IGNORE = (MPI_Fint *)SENTINEL_OF_STATUSES;

#define PLACE(name, block, offset) { SENTINEL_##name, #block, offset },
static const struct place {
    enum sentinel sentinel;
    const char *block;
    size_t offset;
} places[] = { SENTINEL_PLACES(PLACE) };

/* The distinct copies of the sentinels that were loaded at one time. */
struct copies {
    unsigned long long generation; /* how many objects had been loaded or unloaded by then */
    size_t count;
    struct copy {
        const void *address;
        enum sentinel sentinel;
    } * items;
};

bool sentinels_are_global;

static struct copies known;
static pthread_mutex_t known_mutex = PTHREAD_MUTEX_INITIALIZER;

/* Returns the copy in a loaded object or else in what it depends on, or NULL. A null path stands
 * for the global scope. */
static const char *copy_in(const char *path, const struct place *place)
{
    void *object = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    const char *block = object ? dlsym(object, place->block) : NULL;
    if (object)
        (void)dlclose(object); /* the copy is only compared with, so a failure does no harm */
    (void)dlerror();           /* or the program would take our error for one of its own */
    return block ? block + place->offset : NULL;
}

__attribute__((constructor)) static void check_scope(void)
{
    sentinels_are_global = true;
    for (size_t i = 0; i < COUNT_OF(places); i++)
        sentinels_are_global &= copy_in(NULL, &places[i]) != NULL;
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

static enum sentinel find(const struct copies *copies, const void *address)
{
    for (size_t i = 0; i < copies->count; i++)
        if (copies->items[i].address == address)
            return copies->items[i].sentinel;
    return SENTINEL_NONE;
}

/* The paths are listed first, because dlopen must not be called inside dl_iterate_phdr. */
COLD static struct copies list_copies(unsigned long long generation)
{
    struct strings paths = { 0 };
    dl_iterate_phdr(add_path, &paths);
    struct copies copies = { generation, 0,
                             alloc_zeroed(paths.count * COUNT_OF(places), sizeof *copies.items) };
    for (size_t i = 0; i < paths.count; i++) {
        for (const struct place *place = places; place < places + COUNT_OF(places); place++) {
            const char *copy = copy_in(paths.items[i], place);
            if (copy && find(&copies, copy) == SENTINEL_NONE)
                copies.items[copies.count++] = (struct copy){ copy, place->sentinel };
        }
    }
    strings_free(&paths);
    return copies;
}

/* A default mutex cannot fail. It is not held around dlopen, since a plugin's constructor holds the
 * dynamic linker's lock and may call MPI. */
enum sentinel sentinels_search(const void *address)
{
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
    enum sentinel sentinel = find(&known, address);
    (void)pthread_mutex_unlock(&known_mutex);
    return sentinel;
}
