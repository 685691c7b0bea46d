#include "launcher/job/textfile.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <string.h>
#include <sys/stat.h>

#include "common/buffer.h"
#include "common/text.h"

bool textfile_refuses_pipes;

/* PowerShell's ">" writes UTF-16 with a byte-order mark. */
static bool is_utf16(const struct buffer *text)
{
    return text_starts_with(buffer_bytes(text), "\xff\xfe") ||
           text_starts_with(buffer_bytes(text), "\xfe\xff");
}

/* Converts the text to UTF-8. Returns 0, -EILSEQ, or the error from iconv_open. */
static int convert_utf16(struct buffer *text)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return -errno;
    struct buffer converted = { 0 };
    size_t left = buffer_length(text), room = left / 2 * 3; /* the most that UTF-8 can need */
    char *in = buffer_bytes(text), *start = buffer_reserve(&converted, room + 1), *out = start;
    int rc = iconv(converter, &in, &left, &out, &room) == (size_t)-1 ? -EILSEQ : 0;
    iconv_close(converter);
    *out = '\0';
    buffer_commit(&converted, (size_t)(out - start));
    buffer_free(text);
    *text = converted;
    return rc;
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

/* After other words a space must follow, since a path or a pattern may start in the same way. */
static bool starts_comment(const char *at, int syntax, bool starts_line)
{
    return ((syntax & TEXTFILE_LINE_COMMENTS && text_starts_with(at, "//")) ||
            (syntax & TEXTFILE_BLOCK_COMMENTS && text_starts_with(at, "/*"))) &&
           (starts_line || !at[2] || isspace((unsigned char)at[2]));
}

/* Returns the end of the line that starts at `at`, or of the part before a comment. Lines that
 * continue it are joined to it, and counted in `number`. */
static char *find_end(char *at, int syntax, int *number)
{
    char quote = '\0', previous = '\0'; /* `previous` leaves out spaces */
    for (bool starts_word = true; *at && *at != '\n'; at++) {
        if (starts_word && !quote && previous != '=' &&
            (*at == '#' || starts_comment(at, syntax, !previous)))
            break;
        size_t after = *at == '\\' ? 1 + strspn(at + 1, " \t") : 0;
        if (syntax & TEXTFILE_CONTINUATION && after && (at[after] == '\n' || !at[after])) {
            *number += at[after] == '\n';
            memset(at, ' ', after + (at[after] == '\n'));
        } else if (after && quote != '\'' && at[1] && at[1] != '\n') {
            previous = *++at;
            starts_word = false;
            continue;
        } else if (quote ? *at == quote : *at == '"' || *at == '\'') {
            quote = (char)(quote ? '\0' : *at);
        }
        if (!(starts_word = isblank((unsigned char)*at)))
            previous = *at;
    }
    return at;
}

static int read_lines(char *text, const char *path, int syntax, textfile_line_reader *read_line,
                      void *context, struct cause *cause)
{
    for (int number = 1; *text;) {
        int first = number;
        char *line = text, *end = syntax ? find_end(line, syntax, &number) : strchrnul(line, '\n');
        const char *closing = text_starts_with(end, "/*") ? "*/" : "\n";
        if (!(text = strstr(*closing == '*' ? end + 2 : end, closing)) && *closing == '*')
            return cause_set(cause, -EINVAL, "%s:%d: a comment is not closed", path, number);
        text = text ? text + strlen(closing) : strchr(end, '\0');
        for (const char *at = end; at < text; at++)
            number += *at == '\n';
        *end = '\0';
        line += strspn(line, " \t");
        struct cause fault;
        if (*line && *line != '#' && read_line(context, line, &fault) < 0)
            return cause_set(cause, -EINVAL, "%s:%d: %s", path, first, fault.text);
    }
    return 0;
}

int textfile_read(const char *path, const char *kind, textfile_line_reader *read_line,
                  void *context, struct cause *cause)
{
    return textfile_read_as(path, kind, 0, read_line, context, cause);
}

int textfile_read_as(const char *path, const char *kind, int syntax,
                     textfile_line_reader *read_line, void *context, struct cause *cause)
{
    struct buffer text = { 0 };
    struct stat status;
    int rc = textfile_refuses_pipes && stat(path, &status) == 0 && !S_ISREG(status.st_mode)
                 ? -ESPIPE
                 : buffer_read_file(&text, path, TEXTFILE_MAX_BYTES);
    if (rc == 0 && is_utf16(&text) && (rc = convert_utf16(&text)) < 0) {
        rc =
            cause_set(cause, -EINVAL, "cannot read the %s %s as UTF-16: %s; save it as UTF-8", kind,
                      path, rc == -EILSEQ ? "it is damaged" : "the C library cannot convert that");
    } else if (rc == -EFBIG) {
        cause_set(cause, rc, "the %s %s is larger than %d MiB", kind, path,
                  TEXTFILE_MAX_BYTES >> 20);
    } else if (rc < 0) {
        cause_set(cause, rc, "cannot read the %s %s: %s", kind, path, strerror(-rc));
    } else if (memchr(buffer_bytes(&text), '\0', buffer_length(&text))) {
        rc = cause_set(cause, -EINVAL, "the %s %s is not a text file", kind, path);
    } else {
        normalise(buffer_bytes(&text));
        rc = read_lines(buffer_bytes(&text), path, syntax, read_line, context, cause);
    }
    buffer_free(&text);
    return rc;
}
