#include "launcher/head/stdio/output.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/head/stdio/labels.h"
#include "launcher/head/stdio/lines.h"
#include "launcher/head/stdio/writer.h"

/* Sources that lead to the same file, by whatever name, share one of these. */
struct output_file {
    dev_t device;
    ino_t inode;
    int fd;
    struct lines_destination destination;
};

struct rank_stream {
    struct lines_source source; /* its fd is -1 if there is only the copy */
    int copy_fd;                /* or -1 */
    bool mid_line;
};

static struct {
    const struct job *job;
    const struct placement *placement;
    struct agent_link *links;
    void (*on_error)(int error);
    struct rank_stream *streams; /* STREAM_COUNT for each rank */
    size_t stream_count;
    struct lines_source own; /* mpirun's messages */
    void *files;
    size_t *untaken; /* for each host */
    bool stalled;
    struct buffer labelled;
} output;

static struct label_fields fields_of(const struct rank_stream *stream)
{
    int index = (int)(stream - output.streams), rank = index / STREAM_COUNT;
    int host = output.placement->ranks[rank].host;
    return (struct label_fields){ rank, index % STREAM_COUNT, host,
                                  output.job->hosts.items[host]->name };
}

static void hold_back(struct lines_source *source, bool held)
{
    if (source == &output.own)
        return;
    struct label_fields fields = fields_of(CONTAINER_OF(source, struct rank_stream, source));
    struct channel *channel = &output.links[fields.host].channel;
    struct buffer *frame = channel_begin(channel, CONTROL_OUTPUT_HOLD);
    wire_put_u32(frame, (uint32_t)output.placement->ranks[fields.rank].local_rank);
    wire_put_u32(frame, fields.stream);
    wire_put_u32(frame, held);
    channel_end(channel);
}

static void label_again(struct lines_source *source)
{
    struct buffer label = { 0 };
    labels_append(&output.job->output, fields_of(CONTAINER_OF(source, struct rank_stream, source)),
                  &label);
    if (buffer_length(&label))
        writer_write(source->fd, buffer_bytes(&label), buffer_length(&label));
    buffer_free(&label);
}

static int compare_files(const void *first, const void *second)
{
    const struct output_file *a = first, *b = second;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

/* Leads a source to the file behind `fd`. If it has been seen, a new descriptor is not needed. */
static int attach(struct lines_source *source, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    struct output_file *file = alloc_zeroed(1, sizeof *file);
    *file = (struct output_file){
        status.st_dev, status.st_ino, fd, { .hold_back = hold_back, .label_again = label_again }
    };
    lines_open(&file->destination);
    struct output_file **known = tsearch(file, &output.files, compare_files);
    if (!known)
        message_fatal("out of memory");
    if (*known != file) {
        free(file);
        if (fd > STDERR_FILENO) {
            close(fd);
            fd = (*known)->fd;
        }
    } else if (fd > STDERR_FILENO && S_ISREG(status.st_mode) && ftruncate(fd, 0) < 0) {
        return -errno; /* not on opening: the name may be another for mpirun's own stdout */
    }
    *source = (struct lines_source){ .fd = fd, .destination = &(*known)->destination };
    return 0;
}

/* Creates a file and the folders above it. Consumes `path`. Returns the descriptor or -errno. */
static int create(char *path, int flags, struct cause *cause)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, 0777); /* if that matters, open fails */
    }
    int fd = open(path, O_WRONLY | O_CREAT | flags | O_NOCTTY | O_CLOEXEC, 0666);
    if (fd < 0)
        fd = cause_set(cause, -errno, "cannot write to %s: %s", path, strerror(errno));
    free(path);
    return fd;
}

static int open_stream(struct rank_stream *stream, const struct lines_source standard[STREAM_COUNT],
                       struct cause *cause)
{
    const struct output_style *style = &output.job->output;
    struct label_fields fields = fields_of(stream);
    *stream = (struct rank_stream){ standard[fields.stream], -1, false };
    if (style->merges_stderr && fields.stream == STREAM_STDERR)
        return 0;
    if (style->folder &&
        (stream->copy_fd =
             create(labels_copy_path(style, fields, output.placement->size), O_TRUNC, cause)) < 0)
        return stream->copy_fd;
    if (style->folder && style->folder_only)
        stream->source.fd = -1;
    if (!style->file_patterns[fields.stream])
        return 0;
    const char *pattern = style->file_patterns[fields.stream];
    int fd = create(labels_expand(pattern, fields), 0, cause);
    if (fd < 0)
        return fd;
    return attach(&stream->source, fd) < 0 ? cause_from_errno(cause, pattern) : 0;
}

static void take(int host)
{
    if (output.untaken[host] < OUTPUT_WINDOW / 4)
        return;
    if (!writer_has_room()) {
        output.stalled = true;
        return;
    }
    struct channel *channel = &output.links[host].channel;
    wire_put_u32(channel_begin(channel, CONTROL_OUTPUT_TAKEN), (uint32_t)output.untaken[host]);
    channel_end(channel);
    output.untaken[host] = 0;
}

static void on_written(int error)
{
    if (error)
        output.on_error(error);
    if (!output.stalled || !writer_has_room())
        return;
    output.stalled = false;
    for (int host = 0; host < output.job->hosts.count; host++)
        take(host);
}

int output_open(const struct job *job, const struct placement *placement, struct agent_link *links,
                void (*on_error)(int error), struct cause *cause)
{
    output.job = job;
    output.placement = placement;
    output.links = links;
    output.on_error = on_error;
    output.untaken = alloc_zeroed((size_t)job->hosts.count, sizeof(size_t));
    output.streams = alloc_zeroed((size_t)placement->size * STREAM_COUNT, sizeof *output.streams);
    writer_open(on_written);
    labels_start_clock();
    struct lines_source standard[STREAM_COUNT];
    if (attach(&standard[STREAM_STDOUT], STDOUT_FILENO) < 0 ||
        attach(&standard[STREAM_STDERR], STDERR_FILENO) < 0)
        return cause_from_errno(cause, "fstat");
    output.own = standard[STREAM_STDERR];
    int rc = 0;
    while (rc == 0 && output.stream_count < (size_t)placement->size * STREAM_COUNT)
        rc = open_stream(&output.streams[output.stream_count++], standard, cause);
    return rc;
}

static void label_lines(struct rank_stream *stream, const char *bytes, size_t length)
{
    struct buffer label = { 0 };
    labels_append(&output.job->output, fields_of(stream), &label);
    buffer_clear(&output.labelled);
    for (const char *end = bytes + length; bytes < end;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        const char *next = newline ? newline + 1 : end;
        if (!stream->mid_line)
            buffer_append(&output.labelled, buffer_bytes(&label), buffer_length(&label));
        buffer_append(&output.labelled, bytes, (size_t)(next - bytes));
        stream->mid_line = !newline;
        bytes = next;
    }
    buffer_free(&label);
}

void output_add(int rank, enum stream which, const char *bytes, size_t length)
{
    struct rank_stream *stream = &output.streams[(size_t)rank * STREAM_COUNT + which];
    int host = output.placement->ranks[rank].host;
    output.untaken[host] += length;
    if (labels_are_wanted(&output.job->output)) {
        label_lines(stream, bytes, length);
        bytes = buffer_bytes(&output.labelled);
        length = buffer_length(&output.labelled);
    }
    if (stream->copy_fd >= 0 && length)
        writer_write(stream->copy_fd, bytes, length);
    if (stream->source.fd >= 0)
        lines_add(&stream->source, bytes, length);
    take(host);
}

void output_message(const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    char *line = alloc_format("mpirun: %s\n", text);
    lines_add(&output.own, line, strlen(line));
    free(line);
}

void output_finish(bool before_message)
{
    for (size_t i = 0; i < output.stream_count; i++)
        if (!output.streams[i].source.ended && output.streams[i].source.fd >= 0)
            lines_add(&output.streams[i].source, NULL, 0);
    if (before_message && output.own.destination)
        lines_break(output.own.destination);
}

bool output_is_written(void)
{
    return writer_backlog() == 0;
}

void output_close(void)
{
    for (size_t i = 0; i < output.stream_count; i++)
        buffer_free(&output.streams[i].source.held);
    buffer_free(&output.own.held);
    buffer_free(&output.labelled);
    free(output.streams);
    free(output.untaken);
    tdestroy(output.files, free);
}
