#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/settings.h"

jmp_buf *fuzz_on_fatal;

static struct wire_reader files;
static struct strings assignments;

bool fuzz_take_part(struct wire_reader *input, struct wire_reader *out)
{
    static const char divider[2] = "~~";
    *out = *input;
    if (!input->left)
        return false;
    const char *end = memmem(input->next, input->left, divider, sizeof divider);
    if (end)
        out->left = (size_t)(end - input->next);
    size_t taken = out->left + (end ? sizeof divider : 0);
    input->next += taken;
    input->left -= taken;
    return true;
}

int fuzz_take_choice(struct wire_reader *part, int limit)
{
    if (!part->left)
        return 0;
    part->left--;
    return (unsigned char)*part->next++ % limit;
}

char *fuzz_copy(const void *bytes, size_t length)
{
    return memcpy(alloc_zeroed(length, 1), bytes, length);
}

char *fuzz_copy_text(struct wire_reader part)
{
    return memcpy(alloc_zeroed(part.left + 1, 1), part.next, part.left);
}

void fuzz_set_files(struct wire_reader parts)
{
    files = parts;
}

void fuzz_clear_environment(void)
{
    clearenv();
    settings_reset();
    strings_free(&assignments);
    setenv("HOME", "/", true); /* or `environ` would be NULL, as it never is after exec */
}

static bool find_file(const char *path, struct wire_reader *out)
{
    int number;
    bool found = text_to_int(path, 0, INT_MAX, &number);
    for (struct wire_reader rest = files; found && number >= 0; number--)
        found = fuzz_take_part(&rest, out);
    return found;
}

/* The linker sends the calls of each NAME to stand_in_NAME. fuzz.mk lists them too. */
#define STAND_IN(name) __typeof__(name) stand_in_##name __asm__("__wrap_" #name)

STAND_IN(buffer_read_file);
int stand_in_buffer_read_file(struct buffer *buffer, const char *path, size_t most)
{
    struct wire_reader file;
    if (!find_file(path, &file))
        return -ENOENT;
    assert(!buffer->memory);
    *buffer = (struct buffer){ fuzz_copy_text(file), .end = file.left, .capacity = file.left + 1 };
    return 0;
}

STAND_IN(access);
int stand_in_access(const char *path, int mode)
{
    errno = ENOENT;
    return find_file(path, &(struct wire_reader){ 0 }) ? 0 : -1;
}

/* The C library's keeps every value for ever. */
STAND_IN(setenv);
int stand_in_setenv(const char *name, const char *value, int overwrite)
{
    assert(*name && !strchr(name, '='));
    if (!overwrite && getenv(name))
        return 0;
    char *assignment = alloc_format("%s=%s", name, value);
    strings_add(&assignments, assignment);
    free(assignment);
    return putenv(assignments.items[assignments.count - 1]);
}

/* After _exit, libFuzzer would not save the input. */
STAND_IN(message_fatal);
void stand_in_message_fatal(const char *format, ...)
{
    if (fuzz_on_fatal)
        longjmp(*fuzz_on_fatal, 1);
    abort();
}
