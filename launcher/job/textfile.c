#include "launcher/job/textfile.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "common/buffer.h"
#include "common/text.h"

/* PowerShell's ">" writes UTF-16 with a byte-order mark. Returns NULL for any other file. */
static const char *utf16_encoding_of(const struct buffer *text)
{
    if (buffer_length(text) % 2)
        return NULL;
    if (text_starts_with(buffer_bytes(text), "\xfe\xff"))
        return "UTF-16BE";
    return text_starts_with(buffer_bytes(text), "\xff\xfe") ? "UTF-16LE" : NULL;
}

/* Returns 0, or -errno if the C library lacks the encoding. */
static int convert_utf16(struct buffer *text, const char *encoding)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return -errno;
    struct buffer converted = { 0 };
    size_t left = buffer_length(text), room = left / 2 * 3; /* the most that UTF-8 can need */
    char *in = buffer_bytes(text), *start = buffer_reserve(&converted, room + 1), *out = start;
    /* iconv stops at half a surrogate pair, which must do no harm in a comment. A first half is
     * skipped. A second half becomes U+FFFD, which no name or number can contain. */
    while (iconv(converter, &in, &left, &out, &room) == (size_t)-1) {
        ASSERT(errno != E2BIG && left >= 2 && room >= 3);
        unsigned char high_byte = (unsigned char)in[strcmp(encoding, "UTF-16LE") == 0];
        if (high_byte >= 0xdc) { /* second halves start at U+DC00 */
            out = stpcpy(out, "\xef\xbf\xbd");
            room -= 3;
        }
        in += 2;
        left -= 2;
    }
    iconv_close(converter);
    *out = '\0';
    buffer_commit(&converted, (size_t)(out - start));
    buffer_free(text);
    *text = converted;
    return 0;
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
    const char *encoding = rc == 0 ? utf16_encoding_of(&text) : NULL;
    if (encoding && (rc = convert_utf16(&text, encoding)) < 0) {
        cause_set(cause, rc, "cannot convert the %s %s from %s (iconv: %s); save it as UTF-8", kind,
                  path, encoding, strerror(-rc));
    } else if (rc == -EFBIG) {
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
