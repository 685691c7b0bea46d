#include "launcher/head/service/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/control/control.h"
#include "launcher/os/process.h"
#include "launcher/os/reaper.h"

#define ARCHIVES "*.@(tar|tar.gz|tgz|tar.bz2|tar.bz|tbz|tbz2|tar.xz|txz|tar.zst)"

/* What is being added. */
struct source {
    struct preload *preload;
    struct file_header header; /* the fields that its files share */
    const char *path;
    int fd;
    struct stat status;
    size_t root_length; /* of the folder in which an archive is unpacked */
};

static void keep_fd(struct source *source, int fd)
{
    struct preload *preload = source->preload;
    preload->fds = alloc_resize(preload->fds, preload->fd_count + 1, sizeof *preload->fds);
    source->fd = preload->fds[preload->fd_count++] = fd;
}

static void add_file(const struct source *source, const char *name, const struct stat *status,
                     off_t offset)
{
    struct preload *preload = source->preload;
    if (!(preload->count & (preload->count - 1))) /* The array doubles at each power of two. */
        preload->files =
            alloc_resize(preload->files, 2 * preload->count + 1, sizeof *preload->files);
    struct preloaded_file *file = &preload->files[preload->count++];
    *file = (struct preloaded_file){ source->header, alloc_format("%s", source->path), source->fd,
                                     offset,
                                     .origin = { source->status.st_dev, source->status.st_ino } };
    file->header.name = alloc_format("%s", name);
    file->header.mode = status->st_mode;
    file->header.size = S_ISDIR(status->st_mode) ? 0 : status->st_size;
    file->header.modified = status->st_mtime;
}

/* Archives. Their files are joined in one that has no name, so nothing is left if mpirun is killed
 * during the job, and an archive of any size takes one descriptor. */

static struct source *unpacking; /* nftw passes no context */

static int append_contents(int to, const char *path, const struct stat *status)
{
    char target[PATH_MAX];
    if (S_ISLNK(status->st_mode)) {
        ssize_t length = readlink(path, target, sizeof target);
        ssize_t count = length < 0 ? length : write(to, target, (size_t)length);
        return count == status->st_size ? 0 : count < 0 ? -errno : -ENOSPC;
    }
    if (!S_ISREG(status->st_mode))
        return S_ISDIR(status->st_mode) ? 0 : -ENOTSUP;
    int from = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = from < 0 ? -1 : 1;
    while (count > 0)
        count = sendfile(to, from, NULL, INT_MAX);
    int rc = count < 0 ? -errno : 0;
    if (from >= 0)
        close(from);
    return rc;
}

/* Returns an errno value, or 0 to go on. */
static int take_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    if (place->level == 0)
        return 0;
    if (type == FTW_DNR || type == FTW_NS)
        return EACCES;
    add_file(unpacking, path + unpacking->root_length + 1, status,
             lseek(unpacking->fd, 0, SEEK_CUR));
    /* Its owner may be unable to remove a folder's files, or to read a file. */
    if (!S_ISLNK(status->st_mode) && chmod(path, S_IRWXU) < 0)
        return errno;
    return -append_contents(unpacking->fd, path, status);
}

static int unpack_in(struct source *source, char *folder, struct cause *cause)
{
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return cause_from_errno(cause, folder);
    keep_fd(source, fd);
    /* To tar, a name with a colon before its first slash is on another host. */
    char *archive = alloc_format("%s%s", *source->path == '/' ? "" : "./", source->path);
    struct buffer said = { 0 };
    int rc = process_run((char *[]){ "tar", "-x", "-f", archive, "-C", folder, NULL }, &said);
    free(archive);
    const char *complaint = buffer_take_line(&said);
    if (rc != 0)
        rc = cause_set(cause, -EINVAL, "%s%s", rc < 0 ? "cannot run tar: " : "",
                       rc < 0      ? strerror(-rc)
                       : complaint ? complaint
                                   : "tar has failed");
    buffer_free(&said);
    if (rc < 0)
        return rc;
    source->root_length = strlen(folder);
    unpacking = source;
    rc = nftw(folder, take_entry, 16, FTW_PHYS);
    unpacking = NULL;
    int error = rc < 0 ? errno : rc;
    return !error ? 0
                  : cause_set(cause, -error, "%s",
                              error == ENOTSUP ? "it holds a device or a pipe" : strerror(error));
}

static int add_archive(struct source *source, struct cause *cause)
{
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    char *folder = alloc_format("%s/" JOB_FOLDER_PREFIX "XXXXXX", parent);
    int rc;
    struct folder_guard guard = { 0 };
    if ((rc = mkdtemp(folder) ? reaper_guard_folder(folder, &guard) : -errno) == 0) {
        rc = unpack_in(source, folder, cause);
        reaper_release_folder(&guard);
    } else {
        cause_set(cause, rc, "it cannot be unpacked in %s: %s", parent, strerror(-rc));
    }
    free(folder);
    return rc;
}

/* Other files */

/* An absolute path is delivered under its last part, and a relative one as it is. */
static const char *delivered_name(const char *path)
{
    if (*path == '/')
        return basename(path);
    while (text_starts_with(path, "./") || text_starts_with(path, "../") || *path == '/')
        path = strchr(path, '/') + 1;
    return path;
}

static int add_plain(struct source *source, const char *name, struct cause *cause)
{
    int fd = open(source->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0)
        keep_fd(source, fd);
    if (fd < 0 || fstat(fd, &source->status) < 0)
        return cause_set(cause, -errno, "%s", strerror(errno));
    if (!S_ISREG(source->status.st_mode))
        return cause_set(cause, -EINVAL, "%s",
                         S_ISDIR(source->status.st_mode)
                             ? "it is a folder; name a tar archive of it"
                             : "it is not a regular file");
    if (!file_name_stays_inside(name))
        return cause_set(cause, -EINVAL,
                         "its '..' could lead out of the working directory; "
                         "give its absolute path");
    add_file(source, name, &source->status, 0);
    return 0;
}

int preload_find_command(const struct program *program, const char *name, char **path)
{
    const char *directory = program->directory ? program->directory : ".";
    if (*name == '/')
        return process_find(name, NULL, false, path);
    if (!strchr(name, '/') && process_find(name, program->search_path, false, path) == 0)
        return 0;
    char *joined = alloc_format("%s/%s", directory, name);
    int rc = process_find(joined, NULL, false, path);
    free(joined);
    return rc;
}

const char *preload_advice(const struct program *program)
{
    char *path = NULL;
    if (preload_find_command(program, program->argv.items[0], &path) < 0)
        return "";
    /* A copy of a virtual environment's python would lose its packages. */
    char *mark = alloc_format("%.*s/../pyvenv.cfg", (int)(strrchr(path, '/') - path), path);
    bool is_in_environment = access(mark, F_OK) == 0;
    free(mark);
    free(path);
    return is_in_environment ? "; that host needs this Python environment too, at the same path"
                             : "; it exists here, and --preload-binary would copy it";
}

static int add_program(struct source *source, const struct program *program, struct cause *cause)
{
    const char *name = program->argv.items[0];
    char *path = NULL;
    bool is_found_here = preload_find_command(program, name, &path) == 0;
    /* Its --wdir may be only for the other hosts. */
    int rc = is_found_here ? 0 : process_find(name, program->search_path, true, &path);
    source->path = path;
    source->header.kind = FILE_PROGRAM;
    rc = rc < 0 ? cause_set(cause, rc, "%s", strerror(-rc))
                : add_plain(source, basename(path), cause);
    if (rc == 0)
        source->preload->files[source->preload->count - 1].is_found_here = is_found_here;
    free(path);
    return rc;
}

static int add_data(struct source *source, const char *path, struct cause *cause)
{
    source->path = path;
    source->header.kind = FILE_DATA;
    return fnmatch(ARCHIVES, path, FNM_EXTMATCH) == 0 && stat(path, &source->status) == 0
               ? add_archive(source, cause)
               : add_plain(source, delivered_name(path), cause);
}

static int add_section(struct preload *preload, const struct job *job, int number,
                       struct cause *cause)
{
    const struct section *section = &job->sections[number];
    const char *directory = section->program.directory, *name = section->program.argv.items[0];
    struct source source = { preload,
                             .header = { .program_number = number,
                                         .digest = "",
                                         .job_directory = preload->directory,
                                         .program_directory = directory ? directory : "" } };
    struct strings paths = { 0 };
    strings_add_all(&paths, &section->preloaded_files);
    if (!job->number) /* A second delivery could overwrite what the ranks have changed. */
        strings_add_words(&paths, setting_text(SETTING_PRELOAD_FILES), ",");
    struct cause fault;
    int rc = section->preloads_binary ? add_program(&source, &section->program, &fault) : 0;
    for (size_t i = 0; i < paths.count && rc == 0; i++)
        rc = add_data(&source, name = text_trim(paths.items[i]), &fault);
    if (rc < 0)
        cause_set(cause, rc, "cannot preload %s: %s", name, fault.text);
    strings_free(&paths);
    return rc;
}

/* Programs go by their numbers, and data by its path, which puts a folder before its files. */
static int compare_places(const void *first, const void *second)
{
    const struct file_header *a = first, *b = second;
    if (a->kind != b->kind || a->kind == FILE_PROGRAM)
        return a->kind != b->kind ? (int)a->kind - (int)b->kind
                                  : a->program_number - b->program_number;
    int order = strcmp(a->program_directory, b->program_directory);
    return order ? order : strcmp(a->name, b->name);
}

int preload_collect(const struct job *job, struct preload *out, struct cause *cause)
{
    char *directory = get_current_dir_name();
    *out = (struct preload){ .directory = directory ? directory : alloc_format("%s", "") };
    int rc = 0;
    for (int number = 0; number < job->section_count && rc == 0; number++)
        rc = add_section(out, job, number, cause);
    if (rc < 0 || !out->count)
        return rc;
    qsort(out->files, out->count, sizeof *out->files, compare_places);
    for (size_t i = 1; i < out->count; i++) {
        struct preloaded_file *file = &out->files[i], *before = file - 1;
        bool is_same = before->origin.device == file->origin.device &&
                       before->origin.inode == file->origin.inode &&
                       strcmp(before->header.name, file->header.name) == 0;
        bool shares_place = compare_places(before, file) == 0;
        if (shares_place && !is_same &&
            !(S_ISDIR(before->header.mode) && S_ISDIR(file->header.mode)))
            return cause_set(cause, -EINVAL,
                             "cannot preload both %s and %s, since each would be %s",
                             before->source, file->source, file->header.name);
        bool is_repeated = is_same && (shares_place || file->header.kind == FILE_PROGRAM);
        file->first_copy = is_repeated ? before->first_copy : i;
    }
    return 0;
}

void preload_free(struct preload *preload)
{
    for (size_t i = 0; i < preload->count; i++) {
        free((char *)preload->files[i].header.name);
        free(preload->files[i].source);
    }
    for (size_t i = 0; i < preload->fd_count; i++)
        close(preload->fds[i]);
    free(preload->files);
    free(preload->fds);
    free(preload->directory);
}
