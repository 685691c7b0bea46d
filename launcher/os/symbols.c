#include "launcher/os/symbols.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "common/message.h"
#include "common/text.h"
#include "config.h"

enum { MAX_NAME = 160 }; /* C++ has far longer ones */

static const char *last_part(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static void add_frame(const struct stack_frame *frame, const char *name, struct buffer *out)
{
    if (*name)
        buffer_printf(out, "\n%.*s in %s", MAX_NAME, name, last_part(frame->path));
    else if (*frame->path)
        buffer_printf(out, "\n%s+0x%" PRIx64, last_part(frame->path), frame->address);
    else
        buffer_printf(out, "\nan address in no known file");
}

#if HAVE_LIBDW
#include <dwarf.h>

#include "launcher/os/lazy_libdw.h"

/* The result is never freed. A host that runs C++ has its library. */
static const char *demangle(const char *name)
{
    static char *(*demangler)(const char *, char *, size_t *, int *);
    if (text_starts_with(name, "PMPI_"))
        return name + 1;
    if (!text_starts_with(name, "_Z"))
        return strndup(name, strcspn(name, "@")) ?: name; /* a version may follow */
    void *library = demangler ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY);
    if (library)
        *(void **)&demangler = dlsym(library, "__cxa_demangle");
    const char *plain = demangler ? demangler(name, NULL, NULL, &(int){ 0 }) : NULL;
    return plain ? plain : name;
}

struct memo {
    char *key;
    void *value; /* NULL at first */
};

static int compare_memos(const void *a, const void *b)
{
    return strcmp(((const struct memo *)a)->key, ((const struct memo *)b)->key);
}

/* A host's ranks share most files and addresses, and libdw searches afresh each time. */
static struct memo *memo_for(char *key)
{
    static void *tree;
    struct memo *memo = alloc_zeroed(1, sizeof *memo);
    memo->key = key;
    struct memo **found = tsearch(memo, &tree, compare_memos);
    if (!found)
        message_fatal("out of memory");
    if (*found != memo) {
        free(key);
        free(memo);
    }
    return *found;
}

static Dwfl_Module *open_module(const char *path)
{
    static Dwfl_Callbacks callbacks;
    callbacks.find_debuginfo = libdw.dwfl_standard_find_debuginfo;
    Dwfl *session = libdw.dwfl_begin(&callbacks);
    Dwfl_Module *module = session ? libdw.dwfl_report_elf(session, path, path, -1, 0, true) : NULL;
    return module && libdw.dwfl_report_end(session, NULL, NULL) == 0 ? module : NULL;
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return libdw.dwarf_formudata(libdw.dwarf_attr(die, name, &attribute), &number) ? 0 : number;
}

static void add_line(const char *name, const char *source, int line, struct buffer *out)
{
    buffer_printf(out, "\n%.*s at %s:%d", MAX_NAME, name && *name ? demangle(name) : "??",
                  source ? last_part(source) : "??", line);
}

/* Returns false if the address has no line. Clang leaves out the index from addresses to units. */
static bool add_lines(Dwfl_Module *module, Dwarf_Addr address, const char *name, struct buffer *out)
{
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = NULL, *inner, *scopes = NULL;
    while ((unit = libdw.dwfl_module_nextcu(module, unit, &bias)) &&
           libdw.dwarf_haspc(unit, address - bias) <= 0)
        continue;
    Dwarf_Line *row = unit ? libdw.dwarf_getsrc_die(unit, address - bias) : NULL;
    Dwarf_Files *files;
    int line;
    if (!row || libdw.dwarf_lineno(row, &line) || libdw.dwarf_getsrcfiles(unit, &files, NULL))
        return false;
    const char *source = libdw.dwarf_linesrc(row, NULL, NULL);
    int count = libdw.dwarf_getscopes(unit, address - bias, &inner) > 0
                    ? libdw.dwarf_getscopes_die(inner, &scopes)
                    : 0;
    for (int i = 0; i < count; i++) {
        if (libdw.dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        Dwarf_Attribute attribute;
        const char *mangled = libdw.dwarf_formstring(
            libdw.dwarf_attr_integrate(&scopes[i], DW_AT_linkage_name, &attribute));
        add_line(mangled ? mangled : libdw.dwarf_diename(&scopes[i]), source, line, out);
        source = libdw.dwarf_filesrc(files, number_of(&scopes[i], DW_AT_call_file), NULL, NULL);
        line = (int)number_of(&scopes[i], DW_AT_call_line);
    }
    add_line(name, source, line, out);
    return true;
}

/* Returns the frame's lines, or NULL if its file cannot be read. A file of the same name may be
 * another, if the rank is in a container or its program has been built again. */
static const char *look_up(const struct stack_frame *frame, bool reads_dwarf)
{
    struct stat status;
    if (stat(frame->path, &status) < 0 || !S_ISREG(status.st_mode) ||
        (frame->inode && frame->inode != status.st_ino) || lazy_libdw_load(&(struct cause){ "" }))
        return NULL;
    struct memo *file =
        memo_for(alloc_format("%jx %jx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino));
    struct memo *text =
        memo_for(alloc_format("%s %" PRIx64 " %d", file->key, frame->address, reads_dwarf));
    Dwarf_Addr bias;
    if (text->value || !(file->value = file->value ? file->value : open_module(frame->path)) ||
        !libdw.dwfl_module_getelf(file->value, &bias))
        return text->value;
    struct buffer lines = { 0 };
    const char *name = libdw.dwfl_module_addrname(file->value, frame->address + bias);
    if (!reads_dwarf || !add_lines(file->value, frame->address + bias, name, &lines))
        add_frame(frame, demangle(name ? name : frame->name), &lines);
    return text->value = buffer_bytes(&lines); /* NOLINT(clang-analyzer-unix.Malloc) */
}
#else
static const char *look_up(const struct stack_frame *frame, bool reads_dwarf)
{
    return NULL;
}
#endif

static bool is_same_place(const struct stack_frame *a, const struct stack_frame *b)
{
    return a->address == b->address && strcmp(a->path, b->path) == 0;
}

void symbols_describe(const struct stack *stack, enum symbols_source source, struct buffer *out)
{
    for (const struct stack_frame *frame = stack->frames, *end = frame + stack->count; frame < end;
         frame++) {
        const char *lines = source ? look_up(frame, source == SYMBOLS_FROM_DWARF) : NULL;
        size_t start = buffer_length(out);
        if (lines)
            buffer_printf(out, "%s", lines);
        else
            add_frame(frame, frame->name, out);
        if (strstr(buffer_bytes(out) + start, "\nmain "))
            return;
        if (frame + 1 < end && is_same_place(frame, frame + 1))
            buffer_printf(out, ", repeatedly");
        while (frame + 1 < end && is_same_place(frame, frame + 1))
            frame++;
    }
    if (stack->count == STACK_MAX_FRAMES)
        buffer_printf(out, "\n...");
}
