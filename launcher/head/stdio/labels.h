/* labels.h - the text that marks whose output something is: line prefixes and file names. */
#pragma once

#include "launcher/control/control.h"
#include "launcher/job/job.h"

struct label_fields {
    int rank;
    enum stream stream;
    int host;
    const char *host_name;
};

/* %t counts from here. */
void labels_start_clock(void);
bool labels_are_wanted(const struct output_style *style);
/* Appends what starts each line now. */
void labels_append(const struct output_style *style, struct label_fields fields,
                   struct buffer *out);
/* The caller frees these. */
char *labels_expand(const char *pattern, struct label_fields fields);
char *labels_copy_path(const struct output_style *style, struct label_fields fields, int job_size);
