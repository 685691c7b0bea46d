#include "launcher/os/installation.h"

#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/location.h"
#include "common/alloc.h"
#include "launcher/os/process.h"

#ifndef BIN_TO_LIB /* launcher/sources.mk defines it */
#define BIN_TO_LIB "../lib"
#endif

enum { MAX_FILE_BYTES = 1 << 30 };

/* The first of a set stands for it, since a build may leave out the others. */
const struct installed_library installation_libraries[] = {
    { INSTALLATION_CORE, LIBRARIES_NATIVE },
    { "libmpi_abi_fortran.so.1", LIBRARIES_NATIVE },
    { AUDIT_FOLDER "/" AUDIT_FILE, LIBRARIES_SWAP },
    { AUDIT_FOLDER "/libmuster_mpich.so", LIBRARIES_SWAP },
    { AUDIT_FOLDER "/libmuster_openmpi.so", LIBRARIES_SWAP },
    { 0 },
};

char *installation_library_folder(void)
{
    const char *program = process_own_path(), *slash = strrchr(program, '/');
    return slash ? alloc_format("%.*s/%s", (int)(slash - program), program, BIN_TO_LIB) : NULL;
}

enum library_set installation_library_sets(void)
{
    char *folder = installation_library_folder();
    unsigned seen = 0, found = 0;
    for (const struct installed_library *row = installation_libraries; folder && row->name; row++) {
        char *path = alloc_format("%s/%s", folder, row->name);
        if (!(seen & row->set) && access(path, R_OK) == 0)
            found |= row->set;
        seen |= row->set;
        free(path);
    }
    free(folder);
    return found;
}

/* Keeps what the loader reads: the headers and the segments. Returns false if it is not ELF. */
static bool strip(struct buffer *file)
{
    ElfW(Ehdr) header;
    char *bytes = file->memory + file->start;
    size_t size = buffer_length(file);
    if (size < sizeof header || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return false;
    memcpy(&header, bytes, sizeof header);
    size_t table = header.e_phnum * sizeof(ElfW(Phdr)), kept = sizeof header;
    if (header.e_phoff > size || table > size - header.e_phoff)
        return false;
    for (size_t at = header.e_phoff; at < header.e_phoff + table; at += sizeof(ElfW(Phdr))) {
        ElfW(Phdr) segment;
        memcpy(&segment, bytes + at, sizeof segment);
        if (segment.p_offset > size || segment.p_filesz > size - segment.p_offset)
            return false;
        const size_t ends[] = { at + sizeof segment, segment.p_offset + segment.p_filesz };
        for (size_t i = 0; i < COUNT_OF(ends); i++)
            kept = ends[i] > kept ? ends[i] : kept;
    }
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    memcpy(bytes, &header, sizeof header);
    file->end = file->start + kept;
    return true;
}

int installation_read_image(const char *path, struct image *out)
{
    struct buffer file = { 0 };
    *out = (struct image){ 0 };
    int rc = buffer_read_file(&file, path, MAX_FILE_BYTES);
    if (rc == 0 && !strip(&file))
        rc = -ENOEXEC;
    if (rc == 0) {
        buffer_append(&out->bytes, buffer_bytes(&file), buffer_length(&file));
        out->digest = sha256_of(buffer_bytes(&file), buffer_length(&file));
    }
    buffer_free(&file);
    return rc;
}
