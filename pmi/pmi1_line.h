/* pmi1_line.h - one line of PMI-1: "cmd=NAME key=value ...". */
#pragma once

enum { PMI1_MAX_NAME = 256, PMI1_MAX_KEY = 64, PMI1_MAX_VALUE = 4096, PMI1_MAX_FIELDS = 16 };

struct pmi1_line {
    int count;
    struct {
        const char *key, *value;
    } fields[PMI1_MAX_FIELDS];
};

/* Splits `text` in place. A `value` field takes the rest of the line, spaces included. Other
 * words without '=', and fields beyond the limit, are passed over. */
void pmi1_line_parse(char *text, struct pmi1_line *out);
/* Returns "" if the line has no such field. */
const char *pmi1_line_get(const struct pmi1_line *line, const char *key);
