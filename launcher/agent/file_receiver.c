#include "launcher/agent/file_receiver.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "common/token.h"
#include "launcher/agent/job_folder.h"
#include "launcher/control/file_header.h"
#include "launcher/control/notify.h"
#include "launcher/os/reaper.h"
#include "launcher/os/sha256.h"
#include "launcher/os/status.h"

/* A stored file's time of modification has this many nanoseconds, which any write changes. So a
 * later job can tell a copy that it may replace from a file that is the user's own. */
enum { COPY_MARK_NS = 687837000 };

/* The file that is arriving. */
struct incoming {
    struct file_header header; /* Its texts are not valid. */
    char *name, *digest, *path;
    int64_t left; /* bytes */
    int fd;       /* of the temporary file, or of the one that is being compared; or -1 */
    bool is_compared;
    struct buffer kept; /* all its bytes, if it has a digest or is a link */
};

struct file_receiver {
    struct channel *head;
    struct incoming file;
    bool has_failed;
    char *temporary; /* the name under which files are written, until they are whole */
    void *stored;    /* a tsearch tree of the inode numbers of the files that it has written */
    char *libraries;
    struct buffer library_fds;
    struct strings programs; /* by number; "" for one with no copy */
};

struct file_receiver *file_receiver_create(struct channel *head)
{
    struct file_receiver *receiver = alloc_zeroed(1, sizeof *receiver);
    *receiver = (struct file_receiver){ .head = head, .file.fd = -1 };
    return receiver;
}

static void drop_incoming(struct incoming *file)
{
    if (file->fd >= 0)
        close(file->fd);
    free(file->name);
    free(file->digest);
    free(file->path);
    buffer_free(&file->kept);
    *file = (struct incoming){ .fd = -1 };
}

static int compare_inodes(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void free_nothing(void *inode)
{
}

void file_receiver_destroy(struct file_receiver *receiver)
{
    if (!receiver)
        return;
    drop_incoming(&receiver->file);
    for (size_t i = 0; i < buffer_length(&receiver->library_fds) / sizeof(int); i++)
        close(((const int *)buffer_bytes(&receiver->library_fds))[i]);
    buffer_free(&receiver->library_fds);
    strings_free(&receiver->programs);
    free(receiver->temporary);
    free(receiver->libraries);
    tdestroy(receiver->stored, free_nothing);
    free(receiver);
}

/* Choosing where a file goes */

/* Where exec.c will start the program. */
static char *working_directory(const struct file_header *header)
{
    const char *own = header->program_directory;
    if (*own == '/')
        return alloc_format("%s", own);
    char *here = access(header->job_directory, X_OK) == 0 ? NULL : getcwd(NULL, 0);
    char *path = alloc_format("%s%s%s", here ? here : header->job_directory, *own ? "/" : "", own);
    free(here);
    return path;
}

/* Returns NULL on failure. */
static char *choose_folder(const struct file_header *header, struct cause *cause)
{
    if (header->kind == FILE_DATA)
        return working_directory(header);
    const char *folder = job_folder_path(cause);
    return !folder                        ? NULL
           : header->kind == FILE_LIBRARY ? alloc_format("%s/lib", folder)
                                          : alloc_format("%s/%d", folder, header->program_number);
}

/* Makes the folders that lead to `path`, from the slash at `from` on. A failure shows when the path
 * is used. */
static void make_parents(char *path, size_t from)
{
    for (char *slash = path + from; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        (void)mkdir(path, ACCESSPERMS);
    }
}

/* Whether something is at the path, other than an earlier job's unchanged copy. */
static bool is_taken(const struct file_receiver *receiver, const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 &&
           (status.st_mtim.tv_nsec != COPY_MARK_NS ||
            tfind((void *)(uintptr_t)status.st_ino, &receiver->stored, compare_inodes));
}

/* The temporary file is in the same file system as the final one. Hosts may share that. */
static int name_temporary(struct file_receiver *receiver, const char *folder)
{
    const char *old = receiver->temporary;
    if (old && text_starts_with(old, folder) && strrchr(old, '/') == old + strlen(folder))
        return 0;
    struct token token;
    char unique[2 * sizeof token + 1];
    int rc = token_create(&token);
    if (rc < 0)
        return rc;
    text_to_hex(&token, sizeof token, unique);
    free(receiver->temporary);
    receiver->temporary = alloc_format("%s/." JOB_FOLDER_PREFIX "%s", folder, unique);
    reaper_set_temporary(receiver->temporary);
    return 0;
}

/* Storing it. These return 0 or -errno, and -EEXIST for a file that must not be replaced. */

static int open_file(struct file_receiver *receiver, const char *folder)
{
    struct incoming *file = &receiver->file;
    bool is_data = file->header.kind == FILE_DATA;
    file->path = alloc_format("%s/%s", folder, file->name);
    make_parents(file->path, strlen(folder) + is_data); /* A working directory must exist. */
    int rc = name_temporary(receiver, folder);
    if (rc < 0 || !S_ISREG(file->header.mode))
        return rc;
    /* Comparing needs no room and no right to write, where the host has the file already. */
    struct stat status;
    file->is_compared = is_taken(receiver, file->path);
    if (file->is_compared && (stat(file->path, &status) < 0 || !S_ISREG(status.st_mode) ||
                              status.st_size != file->header.size))
        return -EEXIST;
    file->fd = file->is_compared
                   ? open(file->path, O_RDONLY | O_CLOEXEC)
                   : open(receiver->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRWXU);
    return file->fd < 0 ? -errno : 0;
}

static int add_bytes(struct incoming *file, const char *bytes, size_t length)
{
    if (*file->digest || S_ISLNK(file->header.mode))
        buffer_append(&file->kept, bytes, length);
    char existing[CHANNEL_PIECE];
    for (ssize_t count; file->fd >= 0 && length; bytes += count, length -= (size_t)count) {
        count = file->is_compared ? read(file->fd, existing, min_size(length, sizeof existing))
                                  : write(file->fd, bytes, length);
        if (count < 0)
            return -errno;
        if (file->is_compared && (!count || memcmp(existing, bytes, (size_t)count) != 0))
            return -EEXIST;
    }
    return 0;
}

static int finish_library(struct file_receiver *receiver)
{
    struct incoming *file = &receiver->file;
    struct sha256 digest = sha256_of(buffer_bytes(&file->kept), buffer_length(&file->kept));
    if (strcmp(digest.text, file->digest) != 0)
        return -EBADMSG;
    char target[64];
    snprintf(target, sizeof target, "/proc/%d/fd/%d", getpid(), file->fd);
    /* It has its own name for a moment, so that the ranks' memory maps show that. */
    if (rename(receiver->temporary, file->path) < 0 || unlink(file->path) < 0 ||
        symlink(target, file->path) < 0)
        return -errno;
    buffer_append(&receiver->library_fds, &file->fd, sizeof file->fd);
    file->fd = -1;
    return 0;
}

/* Returns 1 if the same link is there already. */
static int make_link(struct incoming *file, const char *temporary)
{
    char existing[PATH_MAX] = "";
    buffer_append(&file->kept, "", 1);
    if (readlink(file->path, existing, sizeof existing - 1) > 0 &&
        strcmp(existing, buffer_bytes(&file->kept)) == 0)
        return 1;
    return symlink(buffer_bytes(&file->kept), temporary) < 0 ? -errno : 0;
}

static int close_file(struct incoming *file)
{
    int fd = file->fd, rc = fchmod(fd, file->header.mode & ACCESSPERMS) < 0 ? -errno : 0;
    file->fd = -1;
    return close(fd) < 0 ? -errno : rc; /* NFS reports a full disk only now. */
}

static int finish_file(struct file_receiver *receiver)
{
    struct incoming *file = &receiver->file;
    const char *temporary = receiver->temporary;
    struct stat status;
    if (file->header.kind == FILE_LIBRARY)
        return finish_library(receiver);
    if (file->is_compared)
        return 0;
    if (S_ISDIR(file->header.mode))
        return mkdir(file->path, (file->header.mode & ACCESSPERMS) | S_IRWXU) == 0 ||
                       (errno == EEXIST && stat(file->path, &status) == 0 &&
                        S_ISDIR(status.st_mode))
                   ? 0
                   : -errno;
    int rc = S_ISLNK(file->header.mode) ? make_link(file, temporary) : close_file(file);
    if (rc != 0)
        return rc < 0 ? rc : 0;
    if (S_ISLNK(file->header.mode) && is_taken(receiver, file->path))
        return -EEXIST;
    if (lstat(temporary, &status) < 0 ||
        !tsearch((void *)(uintptr_t)status.st_ino, &receiver->stored, compare_inodes))
        return -errno;
    const struct timespec times[] = { { 0, UTIME_NOW }, { file->header.modified, COPY_MARK_NS } };
    /* Without the mark, a later job only refuses to replace the file. */
    (void)utimensat(AT_FDCWD, temporary, times, AT_SYMLINK_NOFOLLOW);
    return rename(temporary, file->path) < 0 ? -errno : 0;
}

/* The frames */

static void fail(struct file_receiver *receiver, const char *why)
{
    static const char *const verbs[FILE_KINDS] = { "store Muster's", "preload", "preload",
                                                   "preload" };
    char *what = alloc_format("%s %s", verbs[receiver->file.header.kind], receiver->file.name);
    notify_cannot_start(receiver->head, STATUS_CANNOT_RUN, what, why);
    free(what);
    receiver->has_failed = true;
}

static void fail_with_error(struct file_receiver *receiver, int error)
{
    const char *path = receiver->file.path;
    char *why = error == EBADMSG ? alloc_format("the copy that arrived does not match its digest")
                : error == EEXIST
                    ? alloc_format("%s exists, with other contents; remove it, or use --wdir", path)
                    : alloc_format("%s: %s", path, strerror(error));
    fail(receiver, why);
    free(why);
}

static void add_program(struct file_receiver *receiver, int number, const char *path)
{
    while (receiver->programs.count < (size_t)number)
        strings_add(&receiver->programs, "");
    strings_add(&receiver->programs, path);
}

static void note_place(struct file_receiver *receiver, const char *folder)
{
    const struct incoming *file = &receiver->file;
    if (file->header.kind == FILE_LIBRARY && !receiver->libraries)
        receiver->libraries = alloc_format("%s", folder);
    if (file->header.kind == FILE_PROGRAM)
        add_program(receiver, file->header.program_number, file->path);
}

static int begin(struct file_receiver *receiver, struct wire_reader *body)
{
    struct incoming *file = &receiver->file;
    struct file_header header = file_header_decode(body);
    const struct strings *programs = &receiver->programs;
    bool is_same = header.kind == FILE_SAME_PROGRAM;
    /* Programs come in the order of their numbers. */
    body->failed |= file->left || (is_same && !programs->count) ||
                    ((is_same || header.kind == FILE_PROGRAM) &&
                     (size_t)header.program_number < programs->count);
    if (is_same && !body->failed)
        add_program(receiver, header.program_number, programs->items[programs->count - 1]);
    if (is_same || body->failed)
        return 0;
    *file = (struct incoming){ header, .name = alloc_format("%s", header.name),
                               .digest = alloc_format("%s", header.digest), .left = header.size,
                               .fd = -1 };
    struct cause cause;
    char *folder = choose_folder(&header, &cause);
    if (!folder) {
        fail(receiver, cause.text);
        return 0;
    }
    int rc = open_file(receiver, folder);
    note_place(receiver, folder);
    free(folder);
    return rc;
}

void file_receiver_take(struct file_receiver *receiver, enum control_type type,
                        struct wire_reader *body)
{
    struct incoming *file = &receiver->file;
    int rc = 0;
    if (receiver->has_failed)
        return;
    if (type == CONTROL_FILE) {
        rc = begin(receiver, body);
    } else if (type == CONTROL_FILES_END) {
        if (!(body->failed = file->left))
            channel_send(receiver->head, CONTROL_FILES_STORED, NULL, 0);
        return;
    } else if (!(body->failed = !file->left || (int64_t)body->left > file->left)) {
        file->left -= (int64_t)body->left;
        rc = add_bytes(file, body->next, body->left);
    }
    if (body->failed || receiver->has_failed || !file->name || (rc == 0 && file->left))
        return;
    if (rc < 0 || (rc = finish_file(receiver)) < 0)
        fail_with_error(receiver, -rc);
    drop_incoming(file);
}

const char *file_receiver_program(const struct file_receiver *receiver, int program_number)
{
    if (!receiver || (size_t)program_number >= receiver->programs.count)
        return NULL;
    const char *path = receiver->programs.items[program_number];
    return *path ? path : NULL;
}

const char *file_receiver_libraries(const struct file_receiver *receiver)
{
    return receiver ? receiver->libraries : NULL;
}
