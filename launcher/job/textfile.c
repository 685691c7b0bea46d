#include "launcher/job/textfile.h"

#include <errno.h>
#include <string.h>

#include "common/buffer.h"
#include "common/text.h"

static void append_utf8(struct buffer *out, uint32_t code)
{
    static const unsigned char lead[] = { 0x00, 0xc0, 0xe0, 0xf0 };
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buffer_append(out, &(unsigned char){ lead[following] | code >> 6 * following }, 1);
    while (following--)
        buffer_append(out, &(unsigned char){ 0x80 | (code >> 6 * following & 0x3f) }, 1);
}

/* PowerShell's ">" writes UTF-16. iconv would need modules that small images leave out. */
static void convert_utf16(struct buffer *text)
{
    const unsigned char *bytes = (const unsigned char *)buffer_bytes(text);
    size_t length = buffer_length(text);
    bool big_endian = text_starts_with(buffer_bytes(text), "\xfe\xff");
    if (length % 2 || (!big_endian && !text_starts_with(buffer_bytes(text), "\xff\xfe")))
        return;
    struct buffer converted = { 0 };
    uint32_t high_surrogate = 0;
    for (size_t i = 0; i < length; i += 2) {
        uint32_t unit = (uint32_t)bytes[i + !big_endian] << 8 | bytes[i + big_endian];
        if ((unit & 0xfc00) == 0xd800)
            high_surrogate = unit & 0x3ff;
        else if ((unit & 0xfc00) == 0xdc00)
            append_utf8(&converted, 0x10000 + (high_surrogate << 10 | (unit & 0x3ff)));
        else
            append_utf8(&converted, unit);
    }
    *buffer_reserve(&converted, 1) = '\0';
    buffer_free(text);
    *text = converted;
}

/* Makes every line end in \n. It drops byte-order marks, which joining files can leave anywhere,
 * and cleans up the zero-width and no-break spaces that come with text copied from a web page. */
static void normalise(char *text)
{
    static const struct {
        const char *from, *to;
    } replacements[] = {
        { "\r\n", "\n" },       { "\r", "\n" },      { "\xef\xbb\xbf", "" },
        { "\xe2\x80\x8b", "" }, { "\xc2\xa0", " " },
    };
    char *out = text;
    while (*text) {
        size_t i = 0;
        while (i < COUNT_OF(replacements) &&
               (*text != *replacements[i].from || !text_starts_with(text, replacements[i].from)))
            i++;
        if (i == COUNT_OF(replacements)) {
            *out++ = *text++;
            continue;
        }
        text += strlen(replacements[i].from);
        out = mempcpy(out, replacements[i].to, strlen(replacements[i].to));
    }
    *out = '\0';
}

static int read_lines(char *text, const char *path, textfile_line_reader *read_line, void *context,
                      struct cause *cause)
{
    int number = 1;
    for (char *line; (line = strsep(&text, "\n")); number++) {
        line += strspn(line, " \t");
        struct cause fault;
        if (*line && *line != '#' && read_line(context, line, &fault) < 0)
            return cause_set(cause, -EINVAL, "%s:%d: %s", path, number, fault.text);
    }
    return 0;
}

int textfile_read(const char *path, const char *kind, textfile_line_reader *read_line,
                  void *context, struct cause *cause)
{
    struct buffer text = { 0 };
    int rc = buffer_read_file(&text, path, TEXTFILE_MAX_BYTES);
    if (rc == 0)
        convert_utf16(&text);
    if (rc == -EFBIG) {
        cause_set(cause, rc, "the %s %s is larger than %d MiB", kind, path,
                  TEXTFILE_MAX_BYTES >> 20);
    } else if (rc < 0) {
        cause_set(cause, rc, "cannot read the %s %s: %s", kind, path, strerror(-rc));
    } else if (memchr(buffer_bytes(&text), '\0', buffer_length(&text))) {
        rc = cause_set(cause, -EINVAL, "the %s %s is not a text file", kind, path);
    } else {
        normalise(buffer_bytes(&text));
        rc = read_lines(buffer_bytes(&text), path, read_line, context, cause);
    }
    buffer_free(&text);
    return rc;
}
