/* labels.h - the text that marks whose output something is: line prefixes and file names. */
#pragma once

#include "common/buffer.h"
#include "launcher/control/control.h"
#include "launcher/job/job.h"

/* What a label can show about one stream of one rank. */
struct label_fields {
    int rank;
    enum stream stream;
    int host; /* an index into the job's hosts */
    const char *host_name;
    int64_t started_at; /* when the ranks were launched, by now_ns() */
    int job_number;     /* 0 unless the job was spawned */
};

bool labels_are_wanted(const struct output_style *style);
/* Appends the prefix for a line that starts now. */
void labels_append(const struct output_style *style, struct label_fields fields,
                   struct buffer *out);
/* Expands %r, %h and the like, as mpirun(1) lists them. The caller frees the result. */
char *labels_expand(const char *pattern, struct label_fields fields);
/* Returns the path of a stream's copy under the style's folder. The caller frees it. */
char *labels_copy_path(const struct output_style *style, struct label_fields fields, int job_size);
