#include "launcher/job/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/job/hostfile.h"
#include "launcher/launch.h"

typedef int option_handler(struct job *job, char **values, struct cause *cause);

static int take_count(struct job *job, char **values, struct cause *cause)
{
    if (!text_to_int(values[0], 1, MAX_RANKS, &job->rank_count))
        return cause_set(cause, -EINVAL, "the number of ranks must be from 1 to %d, not '%s'",
                         MAX_RANKS, values[0]);
    return 0;
}

static int choose_host_source(struct job *job, bool hostfile, struct cause *cause)
{
    if (job->hosts.count && job->from_hostfile != hostfile)
        return cause_set(cause, -EINVAL, "give either -H or --hostfile, not both");
    job->from_hostfile = hostfile;
    return 0;
}

static int take_hosts(struct job *job, char **values, struct cause *cause)
{
    int rc = choose_host_source(job, false, cause);
    return rc < 0 ? rc : hosts_add_list(&job->hosts, values[0], cause);
}

static int take_hostfile(struct job *job, char **values, struct cause *cause)
{
    int rc = choose_host_source(job, true, cause);
    return rc < 0 ? rc : hostfile_read(values[0], &job->hosts, cause);
}

static int take_map_by(struct job *job, char **values, struct cause *cause)
{
    bool by_node = strcasecmp(values[0], "node") == 0;
    if (!by_node && strcasecmp(values[0], "slot") != 0)
        return cause_set(cause, -EINVAL, "--map-by takes slot or node, not '%s'", values[0]);
    job->map_by = by_node ? MAP_BY_NODE : MAP_BY_SLOT;
    return 0;
}

static int take_bind_to(struct job *job, char **values, struct cause *cause)
{
    if (strcasecmp(values[0], "none") != 0)
        return cause_set(cause, -EINVAL, "--bind-to takes none, not '%s'", values[0]);
    return 0;
}

static int take_variable(struct job *job, char **values, struct cause *cause)
{
    const char *text = values[0];
    if (strcspn(text, "=") == 0)
        return cause_set(cause, -EINVAL, "-x needs NAME or NAME=VALUE");
    if (strchr(text, '=')) {
        strings_add(&job->variables, text);
    } else if (getenv(text)) { /* callers name variables that their shell then drops */
        char *assignment = alloc_format("%s=%s", text, getenv(text));
        strings_add(&job->variables, assignment);
        free(assignment);
    }
    return 0;
}

static int take_setting(struct job *job, char **values, struct cause *cause)
{
    if (!*values[0] || setting_export(values[0], values[1]) < 0)
        return cause_set(cause, -EINVAL, "'%s' is not the name of a setting", values[0]);
    return 0;
}

static int take_help(struct job *job, char **values, struct cause *cause)
{
    job->action = JOB_SHOW_HELP;
    return 0;
}

static int take_version(struct job *job, char **values, struct cause *cause)
{
    job->action = JOB_SHOW_VERSION;
    return 0;
}

/* Every spelling works with one dash or two. */
static const struct option {
    const char *spellings, *values;
    option_handler *handler; /* NULL if it has no effect */
    const char *help;
} options[] = {
    { "-n -np", "N", take_count, "start N ranks (default: one for each slot)" },
    { "-H --host", "LIST", take_hosts, "run on these hosts, such as a,b:4" },
    { "--hostfile", "FILE", take_hostfile,
      "run on the hosts in FILE, with lines like 'a slots=4'" },
    { "--map-by", "slot|node", take_map_by, "fill each host in turn, or deal ranks round them" },
    { "--bind-to", "none", take_bind_to, "leave ranks unbound, as is the default" },
    { "-x", "NAME[=VALUE]", take_variable, "give every rank this environment variable" },
    { "--mca", "NAME VALUE", take_setting, "change a setting" },
    { "--allow-run-as-root", "", NULL, "no effect: root may always run jobs" },
    { "-h --help", "", take_help, "show this help" },
    { "-V --version", "", take_version, "show the version" },
};

static const char *without_dashes(const char *word)
{
    return word + (word[0] == '-') + (word[0] == '-' && word[1] == '-');
}

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[64], length = min_size(strlen(b), COUNT_OF(row) - 1);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = min_size(replaced, min_size(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

/* Returns the option, or NULL with a cause that suggests the nearest spelling. */
static const struct option *find_option(const char *word, struct cause *cause)
{
    const char *name = without_dashes(word);
    const struct option *found = NULL;
    size_t nearest = strlen(name) / 3 + 2;
    cause_set(cause, 0, "unknown option '%s'; see mpirun --help", word);
    for (size_t i = 0; i < COUNT_OF(options) && !found; i++) {
        struct strings spellings = { 0 };
        strings_add_words(&spellings, options[i].spellings, " ");
        for (size_t j = 0; j < spellings.count; j++) {
            size_t distance = edit_distance(name, without_dashes(spellings.items[j]));
            if (distance == 0)
                found = &options[i];
            if (distance >= nearest || distance >= strlen(name))
                continue;
            nearest = distance;
            cause_set(cause, 0, "unknown option '%s'; did you mean %s?", word, spellings.items[j]);
        }
        strings_free(&spellings);
    }
    return found;
}

/* Takes one option and its values. Returns how many words that was, or -errno. */
static int take_option(char **words, struct job *job, struct cause *cause)
{
    char *joined = words[0];
    const char *spelling = strsep(&joined, "=");
    const struct option *option = find_option(spelling, cause);
    if (!option)
        return -EINVAL;
    int wanted = !*option->values ? 0 : 1 + (strchr(option->values, ' ') != NULL);
    if (joined && !wanted)
        return cause_set(cause, -EINVAL, "%s takes no value", spelling);
    char *values[2] = { joined };
    int taken = 1;
    for (int i = joined != NULL; i < wanted; i++)
        if (!(values[i] = words[taken++]))
            return cause_set(cause, -EINVAL, "%s needs %s", spelling, option->values);
    int rc = option->handler ? option->handler(job, values, cause) : 0;
    return rc < 0 ? rc : taken;
}

int options_parse(char **words, struct job *job, struct cause *cause)
{
    *job = (struct job){ 0 };
    while (*words && **words == '-' && job->action == JOB_RUN) {
        if (strcmp(*words, "--") == 0) {
            words++;
            break;
        }
        int taken = take_option(words, job, cause);
        if (taken < 0)
            return taken;
        words += taken;
    }
    if (job->action != JOB_RUN)
        return 0;
    if (!*words)
        return cause_set(cause, -EINVAL, "no program is named; see mpirun --help");
    for (; *words; words++) {
        if (strcmp(*words, ":") == 0)
            return cause_set(cause, -EINVAL, "several programs in one job (':') are not supported");
        strings_add(&job->argv, *words);
    }
    if (!job->hosts.count) {
        struct mention here = { "localhost", UNSTATED, UNSTATED, 0, UNSTATED };
        hosts_add(&job->hosts, &here, cause);
    }
    return settings_check(cause);
}

void options_free(struct job *job)
{
    strings_free(&job->argv);
    strings_free(&job->variables);
    hosts_free(&job->hosts);
}

void options_print_help(FILE *out)
{
    fprintf(out, "Usage: mpirun [OPTION...] PROGRAM [ARGUMENT...]\n\n");
    for (size_t i = 0; i < COUNT_OF(options); i++)
        fprintf(out, "  %s %-*s %s\n", options[i].spellings, 21 - (int)strlen(options[i].spellings),
                options[i].values, options[i].help);
    fprintf(out, "\nOptions take one dash or two. See also: man mpirun\n");
}
