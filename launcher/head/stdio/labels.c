#include "launcher/head/stdio/labels.h"

#include <stdio.h>

#include "common/alloc.h"

/* Programs parse these forms, which are Open MPI 4's. Its first job is number 1. */
#define TAG "[%d,%d]<%s>:"

static const char *const stream_names[STREAM_COUNT] = { "stdout", "stderr" };

bool labels_are_wanted(const struct output_style *style)
{
    return style->tagged || style->timestamped || style->prefix_pattern;
}

static void append_expanded(const char *pattern, struct label_fields fields, struct buffer *out)
{
    for (; *pattern; pattern++) {
        switch (*pattern == '%' ? *++pattern : '%') {
        case 'r':
            buffer_printf(out, "%d", fields.rank);
            break;
        case 'h':
            buffer_printf(out, "%s", fields.host_name);
            break;
        case 'p':
            buffer_printf(out, "%d", fields.host);
            break;
        case 'g': /* Hydra's process group */
            buffer_printf(out, "%d", fields.job_number);
            break;
        case 't':
            buffer_printf(out, "%lld", (long long)((now_ns() - fields.started_at) / NS_PER_SECOND));
            break;
        default:
            buffer_printf(out, "%c", *pattern);
        }
    }
}

void labels_append(const struct output_style *style, struct label_fields fields, struct buffer *out)
{
    const char *name = stream_names[fields.stream];
    char date[64];
    struct tm now;
    if (style->timestamped && localtime_r(&(time_t){ time(NULL) }, &now) &&
        strftime(date, sizeof date, "%a %b %e %H:%M:%S %Y", &now))
        buffer_printf(out, "%s", date);
    if (style->tagged)
        buffer_printf(out, TAG, fields.job_number + 1, fields.rank, name);
    else if (style->timestamped)
        buffer_printf(out, "<%s>:", name);
    if (style->prefix_pattern)
        append_expanded(style->prefix_pattern, fields, out);
}

char *labels_expand(const char *pattern, struct label_fields fields)
{
    struct buffer text = { 0 };
    append_expanded(pattern, fields, &text);
    return text.memory;
}

char *labels_copy_path(const struct output_style *style, struct label_fields fields, int job_size)
{
    int digits = snprintf(NULL, 0, "%d", job_size);
    char job[16] = "";
    if (!style->folder_lacks_job || fields.job_number)
        snprintf(job, sizeof job, "/%d", fields.job_number + 1);
    return alloc_format("%s%s/rank.%0*d/%s", style->folder, job, digits, fields.rank,
                        stream_names[fields.stream]);
}
