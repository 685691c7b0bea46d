#include "launcher/head/service/file_sender.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "launcher/head/service/library_need.h"

/* One of Muster's own. */
struct library {
    struct file_header header;
    enum library_set set;
    struct image image;
};

/* The files are numbered from the libraries on, and then through the preloaded ones. */
struct recipient {
    struct file_sender *sender;
    struct channel *channel;
    enum library_set lacks;
    int *programs; /* the numbers of those that run there, in rising order */
    size_t program_count;
    size_t file;                       /* the one that is being sent */
    int64_t sent;                      /* of its bytes; -1 before its header */
    const struct preloaded_file *last; /* that it has been sent; or NULL */
    bool is_local, owes_answer;
};

struct file_sender {
    const struct preload *preload;
    file_sender_on_failure *on_failure;
    void *owner;
    struct library *libraries;
    size_t library_count;
    int awaited, host_count;
    struct recipient recipients[];
};

static void fail(const struct file_sender *sender, const char *verb, const char *path,
                 const char *why)
{
    char *text = alloc_format("cannot %s %s: %s", verb, path, why);
    sender->on_failure(sender->owner, text);
    free(text);
}

static void read_libraries(struct file_sender *sender, enum library_set sets)
{
    char *folder = installation_library_folder();
    for (const struct installed_library *row = installation_libraries; folder && row->name; row++) {
        if (!(row->set & sets))
            continue;
        char *path = alloc_format("%s/%s", folder, row->name);
        struct image image;
        int rc = installation_read_image(path, &image);
        if (rc == 0) {
            sender->libraries =
                alloc_resize(sender->libraries, sender->library_count + 1, sizeof(struct library));
            sender->libraries[sender->library_count++] =
                (struct library){ { FILE_LIBRARY, .mode = S_IFREG | S_IRWXU,
                                    .size = (int64_t)buffer_length(&image.bytes), .name = row->name,
                                    .job_directory = "", .program_directory = "" },
                                  row->set,
                                  image };
        } else if (rc != -ENOENT) { /* A build may leave some out. */
            fail(sender, "read", path, strerror(-rc));
        }
        free(path);
    }
    free(folder);
    for (size_t i = 0; i < sender->library_count; i++)
        sender->libraries[i].header.digest = sender->libraries[i].image.digest.text;
}

static int compare_numbers(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Returns the present file, or NULL unless it is a preloaded one. */
static const struct preloaded_file *preloaded(const struct recipient *to)
{
    const struct file_sender *sender = to->sender;
    size_t index = to->file - sender->library_count;
    return to->file >= sender->library_count && index < sender->preload->count
               ? &sender->preload->files[index]
               : NULL;
}

static bool repeats_last(const struct recipient *to)
{
    return to->last && preloaded(to) && to->last->first_copy == preloaded(to)->first_copy;
}

/* Moves on to a file that the host needs. Returns its header, or NULL if there is no more. */
static const struct file_header *find_file(struct recipient *to)
{
    const struct file_sender *sender = to->sender;
    for (; to->file < sender->library_count; to->file++)
        if (sender->libraries[to->file].set & to->lacks)
            return &sender->libraries[to->file].header;
    for (const struct preloaded_file *file; (file = preloaded(to)); to->file++) {
        bool is_spare = (to->is_local && file->is_found_here) ||
                        (file->header.kind == FILE_DATA && repeats_last(to));
        if (!is_spare && bsearch(&file->header.program_number, to->programs, to->program_count,
                                 sizeof(int), compare_numbers))
            return &file->header;
    }
    return NULL;
}

/* Returns how many bytes it has sent, or 0 on failure. */
static size_t send_bytes(struct recipient *to, size_t wanted)
{
    const struct file_sender *sender = to->sender;
    const struct preloaded_file *file = preloaded(to);
    if (!file) {
        const char *bytes = buffer_bytes(&sender->libraries[to->file].image.bytes);
        channel_send(to->channel, CONTROL_FILE_DATA, bytes + to->sent, wanted);
        return wanted;
    }
    char bytes[CHANNEL_PIECE];
    ssize_t count = pread(file->fd, bytes, wanted, file->offset + to->sent);
    if (count > 0)
        channel_send(to->channel, CONTROL_FILE_DATA, bytes, (size_t)count);
    else
        fail(sender, "preload", file->source,
             count ? strerror(errno) : "it became shorter while it was read");
    return count > 0 ? (size_t)count : 0;
}

static bool send_piece(void *context)
{
    struct recipient *to = context;
    const struct file_header *header = find_file(to);
    if (!header) {
        channel_send(to->channel, CONTROL_FILES_END, NULL, 0);
        return false;
    }
    struct file_header same = *header;
    if (repeats_last(to)) {
        same.kind = FILE_SAME_PROGRAM;
        same.size = 0;
        header = &same;
    }
    if (to->sent < 0) {
        file_header_encode(header, channel_begin(to->channel, CONTROL_FILE));
        channel_end(to->channel);
        to->sent = 0;
    }
    if (to->sent < header->size) {
        size_t count = send_bytes(to, min_size((size_t)(header->size - to->sent), CHANNEL_PIECE));
        if (!count)
            return false;
        to->sent += (int64_t)count;
    }
    if (to->sent == header->size) {
        to->last = preloaded(to);
        to->file++;
        to->sent = -1;
    }
    return true;
}

static void list_programs(struct file_sender *sender, const struct placement *placement)
{
    for (int rank = 0; rank < placement->size; rank++) {
        const struct placed_rank *placed = &placement->ranks[rank];
        struct recipient *to = &sender->recipients[placed->host];
        if (!to->programs)
            to->programs = alloc_zeroed((size_t)placement->ranks_on[placed->host], sizeof(int));
        if (!to->program_count || to->programs[to->program_count - 1] != placed->section)
            to->programs[to->program_count++] = placed->section;
    }
}

struct file_sender *file_sender_create(const struct job *job, const struct placement *placement,
                                       const struct preload *preload, bool swaps_library,
                                       struct agent_link *links, file_sender_on_failure *on_failure,
                                       void *owner)
{
    int count = job->hosts.count;
    struct file_sender *sender =
        alloc_zeroed(1, sizeof *sender + (size_t)count * sizeof *sender->recipients);
    *sender = (struct file_sender){
        .preload = preload, .on_failure = on_failure, .owner = owner, .host_count = count
    };
    /* A front finds the library beside itself, so a host that lacks either gets both. */
    enum library_set needed = swaps_library ? LIBRARIES_ALL : LIBRARIES_NATIVE;
    bool is_lacking = false;
    for (int h = 0; h < count; h++) {
        /* A preloaded program would look for the libraries where they are on this host. */
        bool is_elsewhere = preload->count && !links[h].is_at_own_path;
        bool is_local = job->hosts.items[h]->is_local;
        bool lacks = placement->ranks_on[h] && !is_local &&
                     ((links[h].libraries & needed) != needed || is_elsewhere);
        is_lacking |= lacks;
        sender->recipients[h] = (struct recipient){ sender, &links[h].channel, lacks ? needed : 0,
                                                    .sent = -1, .is_local = is_local };
    }
    if (is_lacking && (swaps_library || library_need_is_possible(job)))
        read_libraries(sender, needed);
    if (preload->count)
        list_programs(sender, placement);
    for (int h = 0; h < count; h++) {
        struct recipient *to = &sender->recipients[h];
        if (!placement->ranks_on[h] || !find_file(to))
            continue;
        to->owes_answer = true;
        sender->awaited++;
        channel_stream(to->channel, send_piece, to);
    }
    return sender;
}

void file_sender_destroy(struct file_sender *sender)
{
    if (!sender)
        return;
    for (int h = 0; h < sender->host_count; h++)
        free(sender->recipients[h].programs);
    for (size_t i = 0; i < sender->library_count; i++)
        buffer_free(&sender->libraries[i].image.bytes);
    free(sender->libraries);
    free(sender);
}

int file_sender_awaited(const struct file_sender *sender)
{
    return sender->awaited;
}

bool file_sender_take_answer(struct file_sender *sender, int host)
{
    bool was_owed = sender->recipients[host].owes_answer;
    sender->recipients[host].owes_answer = false;
    return was_owed;
}
