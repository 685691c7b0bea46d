/* option_table.h - every option of Open MPI's and Hydra's launchers, and Muster's own, in one
 * table. The table drives parsing and --help, and a test checks the man page against it. An option
 * is implemented, or is accepted with no effect, or is refused with advice. */
#pragma once

#include "common/settings.h"
#include "launcher/job/job.h"

/* The state of parsing one command line. */
struct option_parser {
    struct job *job;
    struct section *section; /* the one that options now apply to */
    struct cause *cause;
    const struct option_def *option; /* the current one */
    const char *spelling;            /* of the current option, as it was typed */
    char *values[2];                 /* of the current option */
    struct strings tune_files;       /* from --tune; they are read after the command line */
    char *app_file;                  /* from --app; or NULL */
    char *launch_agent, *fork_agent; /* from the command line; or NULL */
    bool app_is_open_mpis; /* the option was --app, whose file has comments in C++'s style too */
    bool *given;           /* for each row of the table, whether the user gave that option */
};

/* One row of the table. An option with neither a handler nor a flag has no effect. */
struct option_def {
    const char *spellings; /* separated by spaces; each works with one dash or two */
    const char *values;    /* a word for each value that it takes, as --help shows them */
    const char *help;      /* for a refused option, what to do instead */
    int (*handler)(struct option_parser *parser); /* see option_handlers.h; or NULL */
    size_t flag; /* the offset in `struct job` of a bool to set; or 0 */
    enum { OPTION_COMMON, OPTION_RARE, OPTION_REFUSED } kind; /* --help shows the common ones */
    bool joins_values; /* its two values may also be given as one word, NAME=VALUE */

    /* For the handlers that serve many rows */
    size_t field; /* the offset in `struct job` at which to store the value */
    enum setting setting;
    int least, most; /* of a number */
};

/* A row with no spellings is a heading. */
extern const struct option_def option_table[];
extern const size_t option_table_size;
