#include "launcher/job/hostfile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/text.h"
#include "launcher/job/program.h"
#include "launcher/job/textfile.h"

#define SPACE " \t"

static const struct {
    const char *name;
    size_t offset;
    int least, most;
} keys[] = {
    { "slots", offsetof(struct host_spec, slots), 0, MAX_RANKS },
    { "cpu", offsetof(struct host_spec, slots), 0, MAX_RANKS },
    { "count", offsetof(struct host_spec, slots), 0, MAX_RANKS },
    { "max_slots", offsetof(struct host_spec, max_slots), 0, MAX_RANKS },
    { "max-slots", offsetof(struct host_spec, max_slots), 0, MAX_RANKS },
    { "slots_max", offsetof(struct host_spec, max_slots), 0, MAX_RANKS },
    { "slots-max", offsetof(struct host_spec, max_slots), 0, MAX_RANKS },
    { "port", offsetof(struct host_spec, port), 1, 65535 },
};

/* Cuts off the next word, and the spaces after it. */
static char *take_word(char **rest)
{
    char *word = *rest;
    *rest += strcspn(word, SPACE);
    if (**rest)
        *(*rest)++ = '\0';
    *rest += strspn(*rest, SPACE);
    return word;
}

/* Reads one KEY=VALUE, with any spaces around the =, and advances `rest` beyond it. */
static int read_field(char **rest, struct host_spec *spec, const char **user, struct cause *cause)
{
    char *key = *rest;
    size_t length = strcspn(key, SPACE "=");
    *rest += length + strspn(key + length, SPACE);
    bool has_value = **rest == '=';
    key[length] = '\0';
    if (!has_value)
        return cause_set(cause, -EINVAL, "expected a field such as slots=2, not '%.40s'", key);
    *rest += 1 + strspn(*rest + 1, SPACE);
    const char *value = take_word(rest);
    if (strcasecmp(key, "username") == 0 || strcasecmp(key, "user") == 0) {
        *user = value;
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (strcasecmp(key, keys[i].name) != 0)
            continue;
        int *field = (int *)((char *)spec + keys[i].offset);
        /* A field that is not yet given is below its least value. */
        if (*field >= keys[i].least)
            return cause_set(cause, -EINVAL, "%s is given twice", keys[i].name);
        if (!text_to_int(value, keys[i].least, keys[i].most, field))
            return cause_set(cause, -EINVAL, "%s must be a number from %d to %d, not '%.40s'",
                             keys[i].name, keys[i].least, keys[i].most, value);
        return 0;
    }
    return cause_set(cause, -EINVAL,
                     "unknown field '%.40s'; there are slots, max_slots, port and username", key);
}

struct hostfile_parser {
    struct hosts *hosts;
    bool in_comment;
};

/* Besides #, Open MPI allows both of C's kinds of comment. `in_comment` carries a block comment
 * over to the next line. */
static void blank_out_comments(char *line, bool *in_comment)
{
    for (; *line; line++) {
        if (text_starts_with(line, *in_comment ? "*/" : "/*")) {
            *in_comment = !*in_comment;
            *line++ = ' ';
        } else if (!*in_comment && (*line == '#' || text_starts_with(line, "//"))) {
            break;
        } else if (!*in_comment) {
            continue;
        }
        *line = ' ';
    }
    *line = '\0';
}

static int read_line(void *context, char *line, struct cause *cause)
{
    struct hostfile_parser *parser = context;
    blank_out_comments(line, &parser->in_comment);
    if (!*(line = text_trim(line)))
        return 0;
    struct host_spec spec;
    const char *user = NULL;
    int rc = hosts_parse_word(take_word(&line), &spec, cause);
    while (rc == 0 && *line)
        rc = read_field(&line, &spec, &user, cause);
    if (rc < 0)
        return rc;
    char *name = alloc_format("%s%s%s", user ? user : "", user ? "@" : "", spec.name);
    spec.name = name;
    rc = hosts_add(parser->hosts, &spec, cause);
    free(name);
    return rc;
}

int hostfile_read(const char *path, struct hosts *hosts, struct cause *cause)
{
    struct hostfile_parser parser = { hosts, false };
    hosts->from_file = true;
    int rc = textfile_read(path, "hostfile", read_line, &parser, cause);
    if (rc == 0 && parser.in_comment)
        return cause_set(cause, -EINVAL, "the hostfile %s ends inside a comment", path);
    if (rc == 0 && hosts->count == 0)
        return cause_set(cause, -EINVAL, "the hostfile %s names no host", path);
    return rc;
}
