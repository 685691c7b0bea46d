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

static int read_file(const char *path, struct job *job, struct cause *cause)
{
    struct mca_file file = { 0 };
    int rc = textfile_read(path, "settings file", read_line, &file, cause);
    for (size_t end = file.settings.count; rc == 0 && end > 0; end -= 2)
        if ((rc = setting_export(file.settings.items[end - 2], file.settings.items[end - 1],
                                 false)) < 0)
            cause_set(cause, rc, "%s: cannot set %.80s: %s", path, file.settings.items[end - 2],
                      strerror(-rc));
    /* In a list of variables the later ones win, so the file's go before those already there. */
    strings_add_all(&file.variables, &job->variables);
    strings_free(&job->variables);
    job->variables = file.variables;
    strings_free(&file.settings);
    return rc;
}

static void list_default_files(struct strings *paths)
{
    const char *named = setting_text(SETTING_PARAM_FILES), *home = getenv("HOME");
    const char *own = process_own_path(), *slash = strrchr(own, '/');
    char *defaults =
        alloc_format("%s/.openmpi/mca-params.conf\n%.*s/../etc/openmpi-mca-params.conf",
                     home ? home : "", slash ? (int)(slash - own) : 0, own);
    struct strings candidates = { 0 };
    strings_add_words(&candidates, *named ? named : defaults, *named ? ",:" : "\n");
    for (size_t i = 0; i < candidates.count; i++)
        if (strcmp(candidates.items[i], "none") != 0 && access(candidates.items[i], R_OK) == 0)
            strings_add(paths, candidates.items[i]);
    strings_free(&candidates);
    free(defaults);
}

static int read_files(const struct strings *paths, struct job *job, struct cause *cause)
{
    int rc = 0;
    for (size_t i = 0; i < paths->count && rc == 0; i++)
        rc = read_file(paths->items[i], job, cause);
    return rc;
}

int mca_files_read(const struct strings *tune_files, struct job *job, struct cause *cause)
{
    struct strings defaults = { 0 };
    int rc = read_files(tune_files, job, cause);
    list_default_files(&defaults);
    if (rc == 0)
        rc = read_files(&defaults, job, cause);
    strings_free(&defaults);
    return rc;
}
