#include "audit/object.h"

#include <stdint.h>

#include "audit/freestanding.h"

/* The linker defines this as the audit library's own header. */
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

#if __SIZEOF_POINTER__ == 8
#define SYMBOL_INDEX ELF64_R_SYM
#else
#define SYMBOL_INDEX ELF32_R_SYM
#endif

/* Loaded objects */

/* Returns 0 if the object has no such entry. */
static uintptr_t value_of(const struct link_map *object, long tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader has added the object's base to these entries, unless the section is read-only. */
static const void *address_of(const struct link_map *object, long tag)
{
    uintptr_t value = value_of(object, tag);
    return (const void *)(value && value < object->l_addr ? value + object->l_addr : value);
}

const char *object_find_needed(const struct link_map *object, bool (*matches)(const char *name))
{
    const char *strings = address_of(object, DT_STRTAB);
    for (const ElfW(Dyn) *entry = object->l_ld; strings && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && matches(strings + entry->d_un.d_val))
            return strings + entry->d_un.d_val;
    return NULL;
}

static const char *search_relocations(const struct link_map *object, const ElfW(Rela) * table,
                                      size_t first, size_t bytes, bool (*matches)(const char *name))
{
    const char *strings = address_of(object, DT_STRTAB);
    const ElfW(Sym) *symbols = address_of(object, DT_SYMTAB);
    for (size_t i = first; table && strings && symbols && i < bytes / sizeof *table; i++) {
        const ElfW(Sym) *symbol = &symbols[SYMBOL_INDEX(table[i].r_info)];
        /* A copy relocation is the only kind that writes to its own symbol in an executable. */
        bool is_copy = !*object->l_name && symbol->st_value == table[i].r_offset;
        bool is_missing =
            symbol->st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) == STB_GLOBAL;
        if ((is_copy || is_missing) && matches(strings + symbol->st_name))
            return strings + symbol->st_name;
    }
    return NULL;
}

/* Calls come first, since a user knows their names best. Relative relocations name no symbol. */
const char *object_find_import(const struct link_map *object, bool (*matches)(const char *name))
{
    const char *found = NULL;
    if (value_of(object, DT_PLTREL) == DT_RELA)
        found = search_relocations(object, address_of(object, DT_JMPREL), 0,
                                   value_of(object, DT_PLTRELSZ), matches);
    return found ? found
                 : search_relocations(object, address_of(object, DT_RELA),
                                      value_of(object, DT_RELACOUNT), value_of(object, DT_RELASZ),
                                      matches);
}

/* Files. The buffers are static, because the analyser cannot see a system call fill them. */

static bool read_at(long fd, uintptr_t offset, void *out, size_t size)
{
    return system_call(SYS_lseek, fd, (long)offset, SEEK_SET, 0) >= 0 &&
           system_call(SYS_read, fd, (long)out, (long)size, 0) == (long)size;
}

/* Finds the segment of that type. A PT_LOAD must also hold `address`. Returns NULL if none does. */
static const ElfW(Phdr) *
    find_segment(long fd, const ElfW(Ehdr) * header, uint32_t type, uintptr_t address)
{
    static ElfW(Phdr) segment;
    for (size_t i = 0; i < header->e_phnum; i++)
        if (read_at(fd, header->e_phoff + i * sizeof segment, &segment, sizeof segment) &&
            segment.p_type == type &&
            (type != PT_LOAD || address - segment.p_vaddr < segment.p_filesz))
            return &segment;
    return NULL;
}

static bool read_soname(long fd, char *out, size_t size)
{
    static ElfW(Ehdr) header;
    static ElfW(Dyn) entry;
    const ElfW(Phdr) * segment;
    if (!read_at(fd, 0, &header, sizeof header) || !after((const char *)header.e_ident, ELFMAG) ||
        header.e_ident[EI_CLASS] != own_header.e_ident[EI_CLASS] ||
        header.e_machine != own_header.e_machine ||
        !(segment = find_segment(fd, &header, PT_DYNAMIC, 0)))
        return false;
    uintptr_t strings = 0, soname = 0;
    for (uintptr_t at = 0; at < segment->p_filesz; at += sizeof entry) {
        if (!read_at(fd, segment->p_offset + at, &entry, sizeof entry) || entry.d_tag == DT_NULL)
            break;
        strings = entry.d_tag == DT_STRTAB ? entry.d_un.d_ptr : strings;
        soname = entry.d_tag == DT_SONAME ? entry.d_un.d_val : soname;
    }
    out[size - 1] = '\0';
    return soname && (segment = find_segment(fd, &header, PT_LOAD, strings + soname)) &&
           read_at(fd, strings + soname - segment->p_vaddr + segment->p_offset, out, size - 1);
}

bool object_read_soname(const char *path, char *out, size_t size)
{
    long fd = system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool is_read = read_soname(fd, out, size);
    (void)system_call(SYS_close, fd, 0, 0, 0); /* nothing was written, so nothing can be lost */
    return is_read;
}
