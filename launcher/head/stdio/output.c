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
#include "launcher/job/rank_list.h"

enum { TAIL_BYTES = 4096, TAIL_LINES = 20 };

/* Sources that lead to the same file, by whatever name, share one of these. */
struct output_file {
    dev_t device;
    ino_t inode;
    int fd;
    int users; /* With none it is closed, and only shows that the file has been truncated. */
    struct lines_destination destination;
};

struct rank_stream {
    struct output *output;
    struct output_file *file;   /* that it has opened; or NULL */
    struct lines_source source; /* Its fd is -1 if there is only the copy. */
    int copy_fd;                /* of its copy in the output folder; or negative */
    bool mid_line;              /* The next byte needs no label. */
    struct buffer *tail;        /* the last bytes of a stderr that --show-ranks hides; or NULL */
};

struct output {
    const struct job *job;
    const struct placement *placement;
    struct agent_link *links;
    struct writer *writer;
    int64_t started_at;
    struct rank_stream *streams; /* STREAM_COUNT for each rank */
    size_t stream_count;         /* of those that have been set up */
    struct rank_stream own;      /* mpirun's messages */
    struct output_files *files;
    bool has_files;         /* beside mpirun's stdout and stderr */
    size_t *unacknowledged; /* bytes, for each host */
    bool stalled;           /* An acknowledgement waits for the writer to have room. */
    struct buffer labelled; /* scratch space */
};

static struct label_fields fields_of(const struct output *output, const struct rank_stream *stream)
{
    int index = (int)(stream - output->streams), rank = index / STREAM_COUNT;
    int host = output->placement->ranks[rank].host;
    return (struct label_fields){ rank,
                                  index % STREAM_COUNT,
                                  host,
                                  output->job->hosts.items[host]->name,
                                  output->started_at,
                                  output->job->number };
}

static void hold_back(struct lines_source *source, bool held)
{
    struct output *output = CONTAINER_OF(source, struct rank_stream, source)->output;
    if (source == &output->own.source)
        return;
    struct label_fields fields =
        fields_of(output, CONTAINER_OF(source, struct rank_stream, source));
    struct channel *channel = &output->links[fields.host].channel;
    struct buffer *frame = channel_begin(channel, CONTROL_OUTPUT_HOLD);
    wire_put_u32(frame, (uint32_t)output->placement->ranks[fields.rank].local_rank);
    wire_put_u32(frame, fields.stream);
    wire_put_u32(frame, held);
    channel_end(channel);
}

static void label_again(struct lines_source *source)
{
    struct output *output = CONTAINER_OF(source, struct rank_stream, source)->output;
    struct buffer label = { 0 };
    labels_append(&output->job->output,
                  fields_of(output, CONTAINER_OF(source, struct rank_stream, source)), &label);
    if (buffer_length(&label))
        writer_write(output->writer, source->fd, buffer_bytes(&label), buffer_length(&label));
    buffer_free(&label);
}

static int compare_files(const void *first, const void *second)
{
    const struct output_file *a = first, *b = second;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

/* mpirun's own stdout and stderr stay open. So does a file that the writer may yet write to, which
 * happens only when mpirun is about to exit. */
static void close_file(struct output *output, int fd)
{
    if (fd > STDERR_FILENO && writer_is_idle(output->writer))
        close(fd);
}

static void free_file(void *entry)
{
    struct output_file *file = entry;
    lines_close(&file->destination);
    free(file);
}

void output_files_close(struct output_files *files)
{
    tdestroy(files->tree, free_file);
    files->tree = NULL;
}

/* Leads a stream to the file behind `fd`, and takes over the descriptor. If another stream already
 * leads there, they share one. Returns 0 or -errno. */
static int attach(struct output *output, struct rank_stream *stream, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0) {
        int rc = -errno;
        close_file(output, fd);
        return rc;
    }
    struct output_file *file = alloc_zeroed(1, sizeof *file);
    *file = (struct output_file){ status.st_dev, status.st_ino,
                                  .destination = { .writer = output->writer,
                                                   .hold_back = hold_back,
                                                   .label_again = label_again } };
    lines_open(&file->destination);
    struct output_file **known = tsearch(file, &output->files->tree, compare_files);
    if (!known)
        message_fatal("out of memory");
    bool is_new = *known == file;
    if (!is_new)
        free(file);
    file = stream->file = *known;
    if (file->users++ == 0) {
        file->fd = file->destination.gone.fd = fd;
    } else if (fd > STDERR_FILENO) {
        close(fd);
        fd = file->fd;
    }
    stream->source = (struct lines_source){ .fd = fd, .destination = &file->destination };
    /* O_TRUNC would have been too soon, since the name may lead to mpirun's own stdout. */
    return is_new && fd > STDERR_FILENO && S_ISREG(status.st_mode) && !output->job->restart_count &&
                   ftruncate(fd, 0) < 0
               ? -errno
               : 0;
}

/* Creates a file and the folders above it. Consumes `path`. Returns the descriptor or -errno. */
static int create(char *path, int flags, struct cause *cause)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, 0777); /* If a failure matters, open fails too. */
    }
    int fd = open(path, O_WRONLY | O_CREAT | flags | O_NOCTTY | O_CLOEXEC, 0666);
    if (fd < 0)
        fd = cause_set(cause, -errno, "cannot write to %s: %s", path, strerror(errno));
    free(path);
    return fd;
}

/* `standard` leads to mpirun's stdout and stderr, where a stream goes by default. */
static int open_stream(struct output *output, struct rank_stream *stream,
                       const struct rank_stream standard[STREAM_COUNT], struct cause *cause)
{
    const struct output_style *style = &output->job->output;
    struct label_fields fields = fields_of(output, stream);
    *stream = (struct rank_stream){ output, NULL, standard[fields.stream].source, -1, false, NULL };
    if (style->merges_stderr && fields.stream == STREAM_STDERR)
        return 0;
    /* A restart adds to the files of the earlier attempts, even if it has fewer ranks. */
    int flags = output->job->restart_count ? O_APPEND : 0;
    int size = max_int(output->placement->size, output->job->full_size);
    if (style->folder && (stream->copy_fd = create(labels_copy_path(style, fields, size),
                                                   flags ? flags : O_TRUNC, cause)) < 0)
        return stream->copy_fd;
    if (style->folder && style->folder_only)
        stream->source.fd = -1;
    if (!style->file_patterns[fields.stream])
        return 0;
    const char *pattern = style->file_patterns[fields.stream];
    int fd = create(labels_expand(pattern, fields), O_APPEND, cause);
    if (fd < 0)
        return fd;
    int rc = attach(output, stream, fd);
    return rc < 0 ? cause_set(cause, rc, "%s: %s", pattern, strerror(-rc)) : 0;
}

/* Opens a host's window again, a quarter or more at a time, if the writer has room. */
static void acknowledge(struct output *output, int host)
{
    if (output->unacknowledged[host] < OUTPUT_WINDOW / 4)
        return;
    if (!writer_has_room(output->writer)) {
        output->stalled = true;
        return;
    }
    struct channel *channel = &output->links[host].channel;
    wire_put_u32(channel_begin(channel, CONTROL_OUTPUT_TAKEN),
                 (uint32_t)output->unacknowledged[host]);
    channel_end(channel);
    output->unacknowledged[host] = 0;
}

void output_resume(struct output *output)
{
    if (!output->stalled || !writer_has_room(output->writer))
        return;
    output->stalled = false;
    for (int host = 0; host < output->job->hosts.count; host++)
        acknowledge(output, host);
}

/* The stream that carries what a rank writes to stderr. */
static struct rank_stream *errors_of(const struct output *output, int rank)
{
    enum stream which = output->job->output.merges_stderr ? STREAM_STDOUT : STREAM_STDERR;
    return &output->streams[(size_t)rank * STREAM_COUNT + which];
}

/* Keeps from the console the ranks that --show-ranks leaves out. */
static void hide_ranks(struct output *output)
{
    bool *is_shown = alloc_zeroed((size_t)output->placement->size, sizeof(bool));
    rank_list_mark(output->job->output.shown_ranks, is_shown, output->placement->size);
    for (size_t i = 0; i < output->stream_count; i++) {
        struct rank_stream *stream = &output->streams[i];
        int rank = (int)(i / STREAM_COUNT);
        if (is_shown[rank] || stream->file || stream->source.fd < 0)
            continue;
        stream->source.fd = -1;
        if (stream == errors_of(output, rank))
            stream->tail = alloc_zeroed(1, sizeof *stream->tail);
    }
    free(is_shown);
}

static int open_streams(struct output *output, struct cause *cause)
{
    struct rank_stream standard[STREAM_COUNT]; /* Their files never lose their last user. */
    int rc;
    if ((rc = attach(output, &standard[STREAM_STDOUT], STDOUT_FILENO)) < 0 ||
        (rc = attach(output, &standard[STREAM_STDERR], STDERR_FILENO)) < 0)
        return cause_set(cause, rc, "fstat: %s", strerror(-rc));
    output->own.source = standard[STREAM_STDERR].source;
    while (rc == 0 && output->stream_count < (size_t)output->placement->size * STREAM_COUNT)
        rc = open_stream(output, &output->streams[output->stream_count++], standard, cause);
    if (rc == 0 && output->job->output.shown_ranks)
        hide_ranks(output);
    return rc;
}

int output_create(const struct job *job, const struct placement *placement,
                  struct agent_link *links, struct output_files *files, struct output **out,
                  struct cause *cause)
{
    struct output *output = alloc_zeroed(1, sizeof *output);
    *output = (struct output){
        .job = job,
        .placement = placement,
        .links = links,
        .writer = files->writer,
        .files = files,
        .has_files =
            job->output.folder || job->output.file_patterns[0] || job->output.file_patterns[1],
        .own = { output, .copy_fd = -1 },
        .started_at = now_ns(),
        .streams = alloc_zeroed((size_t)placement->size * STREAM_COUNT, sizeof *output->streams),
        .unacknowledged = alloc_zeroed((size_t)job->hosts.count, sizeof(size_t)),
    };
    int rc = open_streams(output, cause);
    if (rc < 0)
        output_destroy(output);
    else
        *out = output;
    return rc;
}

/* Copies the bytes to `labelled`, with a label at the start of each line. */
static void label_lines(struct output *output, struct rank_stream *stream, const char *bytes,
                        size_t length)
{
    struct buffer label = { 0 };
    labels_append(&output->job->output, fields_of(output, stream), &label);
    buffer_clear(&output->labelled);
    for (const char *end = bytes + length; bytes < end;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        const char *next = newline ? newline + 1 : end;
        if (!stream->mid_line)
            buffer_append(&output->labelled, buffer_bytes(&label), buffer_length(&label));
        buffer_append(&output->labelled, bytes, (size_t)(next - bytes));
        stream->mid_line = !newline;
        bytes = next;
    }
    buffer_free(&label);
}

static void add_to_tail(struct buffer *tail, const char *bytes, size_t length)
{
    size_t added = min_size(length, TAIL_BYTES);
    buffer_consume(tail, buffer_length(tail) - min_size(buffer_length(tail), TAIL_BYTES - added));
    buffer_append(tail, bytes + length - added, added);
}

void output_add(struct output *output, int rank, enum stream which, const char *bytes,
                size_t length)
{
    struct rank_stream *stream = &output->streams[(size_t)rank * STREAM_COUNT + which];
    int host = output->placement->ranks[rank].host;
    output->unacknowledged[host] += length;
    if (labels_are_wanted(&output->job->output)) {
        label_lines(output, stream, bytes, length);
        bytes = buffer_bytes(&output->labelled);
        length = buffer_length(&output->labelled);
    }
    if (stream->copy_fd >= 0 && length)
        writer_write(output->writer, stream->copy_fd, bytes, length);
    if (stream->source.fd >= 0)
        lines_add(&stream->source, bytes, length);
    if (stream->tail && length)
        add_to_tail(stream->tail, bytes, length);
    acknowledge(output, host);
}

void output_copy_last_lines(const struct output *output, int rank, struct buffer *out)
{
    const struct buffer *tail = rank < 0 ? NULL : errors_of(output, rank)->tail;
    buffer_clear(out);
    if (!tail || !buffer_length(tail))
        return;
    const char *first = buffer_bytes(tail), *last = first + buffer_length(tail) - 1, *start = NULL;
    int lines = 0;
    for (const char *at = last;
         lines < TAIL_LINES && (at = memrchr(first, '\n', (size_t)(at - first))); lines++)
        start = at + 1;
    bool is_cut = lines < TAIL_LINES && buffer_length(tail) >= TAIL_BYTES;
    start = lines < TAIL_LINES ? first : start;
    buffer_printf(out, "mpirun: ");
    if (output->job->number)
        buffer_printf(out, SPAWNED_JOB_LABEL, output->job->number + 1);
    buffer_printf(out, "the last lines of rank %d, which --show-ranks has hidden:\n%s", rank,
                  is_cut ? "..." : "");
    buffer_append(out, start, (size_t)(last + 1 - start));
    if (*last != '\n')
        buffer_append(out, "\n", 1);
}

void output_message(struct output *output, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    char *line = output->job->number ? alloc_format("mpirun: " SPAWNED_JOB_LABEL "%s\n",
                                                    output->job->number + 1, text)
                                     : alloc_format("mpirun: %s\n", text);
    lines_add(&output->own.source, line, strlen(line));
    free(line);
}

void output_finish(struct output *output)
{
    for (size_t i = 0; i < output->stream_count; i++)
        if (!output->streams[i].source.ended && output->streams[i].source.fd >= 0)
            lines_add(&output->streams[i].source, NULL, 0);
}

void output_end_line(struct output *output)
{
    lines_break(output->own.source.destination);
}

bool output_is_flushed(const struct output *output)
{
    for (size_t i = 0; i < output->stream_count; i++)
        if (buffer_length(&output->streams[i].source.held))
            return false;
    return !buffer_length(&output->own.source.held) &&
           (!output->has_files || writer_is_idle(output->writer));
}

static void close_stream(struct output *output, struct rank_stream *stream)
{
    lines_remove(&stream->source);
    if (stream->tail)
        buffer_free(stream->tail);
    free(stream->tail);
    close_file(output, stream->copy_fd);
    if (!stream->file || --stream->file->users > 0)
        return;
    close_file(output, stream->file->fd);
    /* No later job can come to a file that is named for this one. */
    if (strstr(output->job->output.file_patterns[fields_of(output, stream).stream], "%g")) {
        tdelete(stream->file, &output->files->tree, compare_files);
        free_file(stream->file);
    }
}

void output_destroy(struct output *output)
{
    if (!output)
        return;
    for (size_t i = 0; i < output->stream_count; i++)
        close_stream(output, &output->streams[i]);
    close_stream(output, &output->own);
    buffer_free(&output->labelled);
    free(output->streams);
    free(output->unacknowledged);
    free(output);
}
