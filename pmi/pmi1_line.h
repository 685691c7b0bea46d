/* pmi1_line.h - parses one line of the PMI-1 wire protocol: "cmd=NAME key=value ...".
 * Requests and answers have the same form, so the client and the server share this. */
#pragma once

enum { PMI1_MAX_NAME = 256, PMI1_MAX_KEY = 64, PMI1_MAX_VALUE = 4096, PMI1_MAX_FIELDS = 16 };

struct pmi1_line {
    int count;
    struct {
        const char *key, *value;
    } fields[PMI1_MAX_FIELDS];
};

/* Splits `text` in place, and the fields point into it. A field named "value" takes the rest of the
 * line, spaces included. Words without '=', and fields beyond the limit, are ignored. */
void pmi1_line_parse(char *text, struct pmi1_line *out);
/* Returns "" if the line has no such field. */
const char *pmi1_line_get(const struct pmi1_line *line, const char *key);
