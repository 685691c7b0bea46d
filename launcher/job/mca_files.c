#include "launcher/job/mca_files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/job/textfile.h"
#include "launcher/job/variables.h"
#include "launcher/os/process.h"

/* What one file says. Its last line for a setting must win, but the first value to be exported
 * stays. So the settings are collected, and then exported in reverse. */
struct mca_file {
    struct strings settings; /* a name, its value, a name, ... */
    struct strings variables;
};

static int add_setting(struct mca_file *file, const char *name, const char *value,
                       struct cause *cause)
{
    if (!*name || strpbrk(name, " \t="))
        return cause_set(cause, -EINVAL, "'%.80s' is not the name of a setting", name);
    strings_add(&file->settings, name);
    strings_add(&file->settings, value);
    return 0;
}

static int read_options(struct mca_file *file, const char *line, struct cause *cause)
{
    struct strings words = { 0 };
    int rc =
        strings_add_quoted(&words, line) ? 0 : cause_set(cause, -EINVAL, "a quote is not closed");
    for (char **word = words.items; rc == 0 && *word;) {
        const char *name = *word + strspn(*word, "-");
        if (strcmp(name, "x") == 0 && word[1]) {
            rc = variables_add(&file->variables, word[1], cause);
            word += 2;
        } else if (strcmp(name, "mca") == 0 && word[1] && word[2]) {
            rc = add_setting(file, word[1], word[2], cause);
            word += 3;
        } else {
            rc = cause_set(cause, -EINVAL, "expected --mca NAME VALUE or -x NAME, not '%.80s'",
                           *word);
        }
    }
    strings_free(&words);
    return rc;
}

static int read_line(void *file, char *line, struct cause *cause)
{
    if (*line == '-')
        return read_options(file, line, cause);
    const char *name = text_trim(strsep(&line, "="));
    if (!line)
        return cause_set(cause, -EINVAL, "expected NAME = VALUE");
    char *value = text_trim(line);
    /* A value ends at its closing quote, or else at a # that follows a space. */
    char *end = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    if (end)
        value++;
    else if (!(end = strstr(value, " #")))
        end = strstr(value, "\t#");
    if (end)
        *end = '\0';
    return add_setting(file, name, text_trim(value), cause);
}

/* What is to be done with a file, besides reading it. */
enum { OPTIONAL = 1, OVERRIDES = 2, OF_LAUNCHER = 4 };

static int read_file(const char *path, int flags, struct job *job, struct cause *cause)
{
    if (flags & OPTIONAL && access(path, R_OK) < 0)
        return 0;
    struct mca_file file = { 0 };
    int rc =
        textfile_read_as(path, "settings file", TEXTFILE_LINE_COMMENTS | TEXTFILE_BLOCK_COMMENTS,
                         read_line, &file, cause);
    for (size_t i = 0; rc == 0 && i < file.settings.count; i += 2) {
        char **pair = &file.settings.items[flags & OVERRIDES ? i : file.settings.count - 2 - i];
        /* There these names say where PRRTE's or PMIx's parts are, which would mislead a rank. */
        if (flags & OF_LAUNCHER && text_starts_with(pair[0], "mca_"))
            continue;
        if ((rc = setting_export(pair[0], pair[1], flags & OVERRIDES)) < 0)
            cause_set(cause, rc, "%s: cannot set %.80s: %s", path, pair[0], strerror(-rc));
    }
    /* In a list of variables the later ones win, so the file's go before those already there. */
    strings_add_all(&file.variables, &job->variables);
    strings_free(&job->variables);
    job->variables = file.variables;
    strings_free(&file.settings);
    return rc;
}

/* A relative name that is not in the working directory may be in a folder that a setting lists. */
static char *find_file(const char *name)
{
    struct strings folders = { 0 };
    strings_add_words(&folders, setting_text(SETTING_PARAM_PATH), ":");
    char *path = alloc_format("%s", name);
    for (size_t i = 0; *name != '/' && i < folders.count && access(path, F_OK) < 0; i++) {
        free(path);
        path = alloc_format("%s/%s", folders.items[i], name);
    }
    strings_free(&folders);
    return path;
}

static int read_list(const char *list, int flags, struct job *job, struct cause *cause)
{
    struct strings paths = { 0 };
    strings_add_words(&paths, list, ",:");
    int rc = 0;
    for (size_t i = 0; i < paths.count && rc == 0; i++) {
        char *path = find_file(paths.items[i]);
        rc = read_file(path, flags, job, cause);
        free(path);
    }
    strings_free(&paths);
    return rc;
}

static int read_default_files(struct job *job, struct cause *cause)
{
    static const struct {
        const char *path; /* in the home folder if it starts with a dot, or else in the prefix */
        int flags;
    } files[] = {
        { "etc/openmpi-mca-params-override.conf", OVERRIDES },
        { ".openmpi/mca-params.conf", 0 },
        { ".prte/mca-params.conf", OF_LAUNCHER },
        { ".pmix/mca-params.conf", OF_LAUNCHER },
        { "etc/openmpi-mca-params.conf", 0 },
        { "etc/prte-mca-params.conf", OF_LAUNCHER },
    };
    const char *named = setting_text(SETTING_PARAM_FILES), *home = getenv("HOME");
    const char *own = process_own_path(), *slash = strrchr(own, '/');
    int rc = 0;
    for (size_t i = 0; i < (*named ? 1 : COUNT_OF(files)) && rc == 0; i++) {
        char *path =
            *files[i].path == '.'
                ? alloc_format("%s/%s", home ? home : "", files[i].path)
                : alloc_format("%.*s/../%s", slash ? (int)(slash - own) : 0, own, files[i].path);
        rc = read_file(path, files[i].flags | OPTIONAL, job, cause);
        free(path);
    }
    return rc < 0 || strcmp(named, "none") == 0 ? rc : read_list(named, OPTIONAL, job, cause);
}

int mca_files_read(const struct strings *tune_files, struct job *job, struct cause *cause)
{
    static const enum setting lists[] = { SETTING_TUNE_FILES, SETTING_PARAM_SETS };
    bool is_read[COUNT_OF(lists)] = { false };
    int rc = 0;
    for (size_t i = 0; i < tune_files->count && rc == 0; i++)
        rc = read_file(tune_files->items[i], 0, job, cause);
    /* The default files may themselves name such lists. */
    for (int pass = 0; pass < 2 && rc == 0; pass++) {
        for (size_t i = 0; i < COUNT_OF(lists) && rc == 0; i++)
            if (!is_read[i] && (is_read[i] = *setting_text(lists[i])))
                rc = read_list(setting_text(lists[i]), 0, job, cause);
        if (pass == 0 && rc == 0)
            rc = read_default_files(job, cause);
    }
    return rc;
}
