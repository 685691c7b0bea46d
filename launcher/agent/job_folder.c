#include "launcher/agent/job_folder.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/text.h"
#include "launcher/control/control.h"
#include "launcher/os/reaper.h"

static char folder[PATH_MAX];
static bool is_adopted;

int job_folder_adopt(const char *path)
{
    if (*path != '/' || !text_starts_with(basename(path), JOB_FOLDER_PREFIX) ||
        strlen(path) >= sizeof folder)
        return -EINVAL;
    char *copy = alloc_format("%s/" AGENT_NAME, path);
    int rc = unlink(copy) < 0 ? -errno : 0;
    free(copy);
    if (rc < 0)
        return rc;
    snprintf(folder, sizeof folder, "%s", path);
    reaper_add_files(folder, "");
    is_adopted = true;
    return 0;
}

bool job_folder_is_adopted(void)
{
    return is_adopted;
}

static bool make_in(const char *parent)
{
    struct statvfs mount;
    return statvfs(parent, &mount) == 0 && !(mount.f_flag & ST_NOEXEC) &&
           snprintf(folder, sizeof folder, "%s/" JOB_FOLDER_PREFIX "XXXXXX", parent) < PATH_MAX &&
           mkdtemp(folder);
}

const char *job_folder_path(struct cause *cause)
{
    if (*folder)
        return folder;
    struct strings words = { 0 };
    struct buffer tried = { 0 };
    bool is_made = false;
    (void)strings_add_quoted(&words, JOB_FOLDER_PARENTS);
    for (size_t i = 0; i < words.count && !is_made; i++) {
        const char *parent = *words.items[i] == '$' ? getenv(words.items[i] + 1) : words.items[i];
        if (!parent || *parent != '/' || strpbrk(parent, JOB_FOLDER_UNFIT))
            continue;
        buffer_printf(&tried, " %s", parent);
        is_made = make_in(parent);
    }
    if (is_made) {
        reaper_add_files(folder, "");
    } else {
        *folder = '\0';
        cause_set(cause, 0, JOB_FOLDER_MISSING("%s"), buffer_bytes(&tried));
    }
    buffer_free(&tried);
    strings_free(&words);
    return is_made ? folder : NULL;
}
