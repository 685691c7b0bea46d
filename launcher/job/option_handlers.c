#include "launcher/job/option_handlers.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/job/allocation.h"
#include "launcher/job/launcher_choice.h"
#include "launcher/job/variables.h"
#include "launcher/os/cpu_choice.h"

static int refuse_value(struct option_parser *p, const char *value, const char *expected)
{
    return cause_set(p->cause, -EINVAL, "%s takes %s, not '%s'", p->spelling, expected, value);
}

static int parse_number(struct option_parser *p, int least, int most, int *out)
{
    if (text_to_int(p->values[0], least, most, out))
        return 0;
    return cause_set(p->cause, -EINVAL, "%s takes a number from %d to %d, not '%s'", p->spelling,
                     least, most, p->values[0]);
}

/* Replaces `*field` with a copy of the text, which must not be empty. */
static int store_text(struct option_parser *p, char **field, const char *text)
{
    if (!*text)
        return cause_set(p->cause, -EINVAL, "%s has an empty value", p->spelling);
    free(*field);
    *field = alloc_format("%s", text);
    return 0;
}

/* Sets a setting in this process's environment, over any value that it has. */
static int export_setting(struct option_parser *p, const char *name, const char *value)
{
    if (setting_export(name, value, true) < 0)
        return cause_set(p->cause, -EINVAL, "'%s' is not the name of a setting", name);
    return 0;
}

int option_number(struct option_parser *p)
{
    const struct option_def *row = p->option;
    return parse_number(p, row->least, row->most, (int *)((char *)p->job + row->field));
}

int option_text(struct option_parser *p)
{
    return store_text(p, (char **)((char *)p->job + p->option->field), p->values[0]);
}

/* A number is checked here, so that an error names the option and not the setting. */
int option_export(struct option_parser *p)
{
    int rc = p->option->most ? parse_number(p, p->option->least, p->option->most, &(int){ 0 }) : 0;
    return rc < 0 ? rc : export_setting(p, setting_name(p->option->setting), p->values[0]);
}

/* Counts and hosts */

int option_rank_count(struct option_parser *p)
{
    return parse_number(p, 0, MAX_RANKS, &p->section->rank_count);
}

int option_one_per_host(struct option_parser *p)
{
    p->job->policy.per_host = 1;
    return 0;
}

int option_per_socket(struct option_parser *p)
{
    p->job->policy.map_stated = true;
    p->job->policy.map_level = LEVEL_PACKAGE;
    return parse_number(p, 1, MAX_RANKS, &p->job->policy.per_object);
}

int option_round_robin(struct option_parser *p)
{
    p->job->policy.wraps = true;
    p->job->policy.ppn = 1;
    return 0;
}

static int add_hosts(struct option_parser *p, int section, bool is_file)
{
    return allocation_add(p->job, (struct host_source){ section, is_file, p->values[0] }, p->cause);
}

int option_hosts(struct option_parser *p)
{
    return add_hosts(p, p->job->section_count - 1, false);
}

int option_hostfile(struct option_parser *p)
{
    return add_hosts(p, p->job->section_count - 1, true);
}

/* Hydra's -hosts and -f apply to the whole job, and select Hydra's way of placing ranks. */
int option_hydra_hosts(struct option_parser *p)
{
    return add_hosts(p, -1, false);
}

int option_hydra_hostfile(struct option_parser *p)
{
    return add_hosts(p, -1, true);
}

int option_oversubscribe(struct option_parser *p)
{
    p->job->policy.oversubscribe = OVERSUBSCRIBE_FREELY;
    return 0;
}

int option_no_oversubscribe(struct option_parser *p)
{
    p->job->policy.oversubscribe = OVERSUBSCRIBE_NEVER;
    return 0;
}

int option_app_file(struct option_parser *p)
{
    if (p->app_file)
        return cause_set(p->cause, -EINVAL, "only one file of programs can be given");
    p->app_is_open_mpis = strstr(p->spelling, "app");
    return store_text(p, &p->app_file, p->values[0]);
}

/* Placement */

int option_map_by(struct option_parser *p)
{
    return policy_parse_map(&p->job->policy, p->values[0], p->cause);
}

int option_rank_by(struct option_parser *p)
{
    return policy_parse_rank(&p->job->policy, p->values[0], p->cause);
}

int option_bind_to(struct option_parser *p)
{
    return policy_parse_bind(&p->job->policy, p->values[0], p->cause);
}

/* The policy is the end of the spelling, as in --bynode. */
int option_map_shorthand(struct option_parser *p)
{
    return policy_parse_map(&p->job->policy, strstr(p->spelling, "by") + 2, p->cause);
}

/* The object is the end of the spelling, as in --bind-to-core. */
int option_bind_shorthand(struct option_parser *p)
{
    return policy_parse_bind(&p->job->policy, strrchr(p->spelling, '-') + 1, p->cause);
}

int option_ppr(struct option_parser *p)
{
    char *policy = alloc_format("ppr:%s", p->values[0]);
    int rc = policy_parse_map(&p->job->policy, policy, p->cause);
    free(policy);
    return rc < 0 ? refuse_value(p, p->values[0], "N:OBJECT, such as 2:socket") : 0;
}

int option_cpu_set(struct option_parser *p)
{
    /* Only the syntax can be checked before the hosts' CPUs are known. */
    int rc = cpu_choice_mark(p->values[0], NULL, LEVEL_CORE, NULL, p->cause);
    return rc < 0 ? rc : store_text(p, &p->job->policy.cpu_set, p->values[0]);
}

/* Calls `parse_word` for each word of Open MPI 5's lists, such as "tag,timestamp". */
static int parse_words(struct option_parser *p,
                       bool (*parse_word)(struct option_parser *, const char *),
                       const char *expected)
{
    struct strings words = { 0 };
    strings_add_words(&words, p->values[0], ",:");
    int rc = words.count ? 0 : refuse_value(p, p->values[0], expected);
    for (size_t i = 0; i < words.count && rc == 0; i++)
        if (!parse_word(p, words.items[i]))
            rc = refuse_value(p, words.items[i], expected);
    strings_free(&words);
    return rc;
}

/* Open MPI 5 accepts any prefix of a word, in upper or lower case. */
static bool abbreviates(const char *word, const char *whole)
{
    return strncasecmp(word, whole, strlen(word)) == 0;
}

static bool parse_display_word(struct option_parser *p, const char *word)
{
    bool map = abbreviates(word, "map-devel"), bindings = abbreviates(word, "bindings"),
         hosts = abbreviates(word, "allocation");
    p->job->shows_map |= map;
    p->job->shows_bindings |= bindings;
    p->job->shows_hosts |= hosts;
    return map || bindings || hosts;
}

int option_display(struct option_parser *p)
{
    return parse_words(p, parse_display_word, "map, bindings or allocation");
}

/* The ranks' environment */

int option_variable(struct option_parser *p)
{
    return variables_add(&p->section->program.variables, p->values[0], p->cause);
}

int option_section_value(struct option_parser *p)
{
    return variables_set(&p->section->program.variables, p->values[0], p->values[1], p->cause);
}

int option_job_value(struct option_parser *p)
{
    return variables_set(&p->job->variables, p->values[0], p->values[1], p->cause);
}

int option_section_none(struct option_parser *p)
{
    p->section->program.skips_defaults = true;
    return 0;
}

/* -envlist and -genvlist pass the variables that they name, and no others. */
int option_section_list(struct option_parser *p)
{
    option_section_none(p);
    return variables_add_defaults(&p->section->program.variables, p->values[0], ", ", p->cause);
}

int option_job_list(struct option_parser *p)
{
    p->job->skips_defaults = true;
    return variables_add_defaults(&p->job->variables, p->values[0], ", ", p->cause);
}

int option_directory(struct option_parser *p)
{
    return store_text(p, &p->section->program.directory, p->values[0]);
}

int option_search_path(struct option_parser *p)
{
    return store_text(p, &p->section->program.search_path, p->values[0]);
}

int option_preload_binary(struct option_parser *p)
{
    p->section->preloads_binary = true;
    return 0;
}

int option_preload_files(struct option_parser *p)
{
    size_t before = p->section->preloaded_files.count;
    strings_add_words(&p->section->preloaded_files, p->values[0], ",");
    return p->section->preloaded_files.count > before
               ? 0
               : cause_set(p->cause, -EINVAL, "%s has an empty value", p->spelling);
}

int option_fork_agent(struct option_parser *p)
{
    return store_text(p, &p->fork_agent, p->values[0]);
}

int option_launch_agent(struct option_parser *p)
{
    return store_text(p, &p->launch_agent, p->values[0]);
}

/* Settings, and reaching hosts */

int option_setting(struct option_parser *p)
{
    return export_setting(p, p->values[0], p->values[1]);
}

int option_pmix_setting(struct option_parser *p)
{
    char *name = alloc_format("PMIX_MCA_%s", p->values[0]);
    int rc = variables_set(&p->job->variables, name, p->values[1], p->cause);
    free(name);
    return rc;
}

int option_tune_files(struct option_parser *p)
{
    strings_add_words(&p->tune_files, p->values[0], ",");
    return 0;
}

int option_interface(struct option_parser *p)
{
    int rc = export_setting(p, setting_name(SETTING_TCP_IF_INCLUDE), p->values[0]);
    return rc < 0 ? rc : export_setting(p, setting_name(SETTING_OOB_IF_INCLUDE), p->values[0]);
}

int option_library(struct option_parser *p)
{
    if (strcmp(p->values[0], "muster") != 0 && strcmp(p->values[0], "own") != 0)
        return cause_set(p->cause, -EINVAL, "%s needs muster or own, not '%s'", p->spelling,
                         p->values[0]);
    return export_setting(p, setting_name(SETTING_LIBRARY), p->values[0]);
}

int option_report_transports(struct option_parser *p)
{
    return export_setting(p, setting_name(SETTING_REPORT_TRANSPORTS), "1");
}

int option_launcher(struct option_parser *p)
{
    return launcher_choice_set(p->job, p->values[0], p->spelling, p->cause);
}

/* These options are passed on to kubectl, which spells them the same. */
int option_kubectl_option(struct option_parser *p)
{
    if (!*p->values[0])
        return cause_set(p->cause, -EINVAL, "%s has an empty value", p->spelling);
    char *option = alloc_format("--%s=%s", p->spelling + strspn(p->spelling, "-"), p->values[0]);
    strings_add(&p->job->kubernetes.options, option);
    free(option);
    p->job->kubernetes.is_used = true;
    return 0;
}

int option_resource_manager(struct option_parser *p)
{
    p->job->needs_batch_job = strcmp(p->values[0], "user") != 0;
    return export_setting(p, setting_name(SETTING_RAS), p->values[0]);
}

int option_timeout(struct option_parser *p)
{
    p->job->timeout = 0;
    return strcmp(p->values[0], "-1") == 0 ? 0 : parse_number(p, 0, INT_MAX, &p->job->timeout);
}

int option_universe_size(struct option_parser *p)
{
    p->job->universe_size = strcasecmp(p->values[0], "infinite") == 0 ? -1 : 0;
    if (p->job->universe_size || strcasecmp(p->values[0], "system") == 0)
        return 0;
    return parse_number(p, 1, INT_MAX, &p->job->universe_size);
}

/* Streams */

int option_rank_prefix(struct option_parser *p)
{
    return store_text(p, &p->job->output.prefix_pattern, "[%r] ");
}

/* Checks the % codes of a pattern. They are expanded for each rank later. */
int option_pattern(struct option_parser *p)
{
    for (const char *at = p->values[0]; (at = strchr(at, '%')); at += 2)
        if (!at[1] || !strchr("rgpht%", at[1]))
            return refuse_value(p, p->values[0], "text with %r, %h, %p, %g, %t or %%");
    return option_text(p);
}

static bool parse_output_word(struct option_parser *p, const char *word)
{
    struct output_style *style = &p->job->output;
    const char *equals = strchr(word, '=');
    if (equals)
        return strncasecmp(word, "dir", 3) == 0 && store_text(p, &style->folder, equals + 1) == 0;
    if (abbreviates(word, "tag"))
        style->tagged = true;
    else if (abbreviates(word, "timestamp"))
        style->timestamped = true;
    else if (abbreviates(word, "merge-stderr-to-stdout"))
        style->merges_stderr = true;
    else if (abbreviates(word, "nojobid"))
        style->folder_lacks_job = true;
    else if (abbreviates(word, "nocopy") || abbreviates(word, "copy"))
        style->folder_only = abbreviates(word, "nocopy");
    else
        return abbreviates(word, "rank") && option_rank_prefix(p) == 0;
    return true;
}

int option_output(struct option_parser *p)
{
    return parse_words(p, parse_output_word,
                       "tag, rank, timestamp, merge-stderr-to-stdout, dir=DIR, nocopy or nojobid");
}

int option_output_folder(struct option_parser *p)
{
    /* Strip the qualifiers, as in DIR:nocopy,nojobid. Any other colon is part of the path. */
    for (char *end; (end = strrchr(p->values[0], ':'));) {
        char *word = strrchr(end, ',') ? strrchr(end, ',') : end;
        if (strcasecmp(word + 1, "nocopy") != 0 && strcasecmp(word + 1, "nojobid") != 0)
            break;
        parse_output_word(p, word + 1);
        *word = '\0';
    }
    return store_text(p, &p->job->output.folder, p->values[0]);
}

int option_stdin(struct option_parser *p)
{
    const char *value = p->values[0];
    p->job->stdin_rank = strcasecmp(value, "all") == 0 ? STDIN_TO_ALL : STDIN_TO_NONE;
    if (strcasecmp(value, "all") == 0 || strcasecmp(value, "none") == 0 ||
        text_to_int(value, 0, MAX_RANKS - 1, &p->job->stdin_rank))
        return 0;
    return refuse_value(p, value, "a rank, all or none");
}

int option_worker(struct option_parser *p)
{
    return cause_set(p->cause, -EINVAL, "--worker must be the first argument, with two dashes");
}

int option_help(struct option_parser *p)
{
    p->job->action = JOB_SHOW_HELP;
    return 0;
}

int option_version(struct option_parser *p)
{
    p->job->action = JOB_SHOW_VERSION;
    return 0;
}
