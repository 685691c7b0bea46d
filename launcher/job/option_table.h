/* option_table.h - every option of every dialect, once. It drives parsing and help, and tests hold
 * the man page to it. Each is implemented, or has no effect here, or is refused with advice. */
#pragma once

#include "launcher/job/job.h"

/* A command line being read. */
struct option_parser {
    struct job *job;
    struct section *section;
    struct cause *cause;
    const char *spelling; /* of the option in hand, as typed */
    char *values[2];
    struct strings tune_files;
    char *app_file;
    bool names_other_launcher; /* than kubectl */
    bool *given;               /* for each row of the table */
};

struct option_def {
    const char *spellings; /* each works with one dash or two */
    /* A word for each value. "NAME VALUE" after -env may also be one word, NAME=VALUE. */
    const char *values;
    const char *help;                             /* or, if it is refused, what to do instead */
    int (*handler)(struct option_parser *parser); /* returns 0 or -errno */
    size_t flag; /* or the offset in `struct job` of a bool to set; with neither, no effect */
    enum { OPTION_COMMON, OPTION_RARE, OPTION_REFUSED } kind;
    bool joins_values;
};

/* A row with no spellings is a heading. */
extern const struct option_def option_table[];
extern const size_t option_table_size;
