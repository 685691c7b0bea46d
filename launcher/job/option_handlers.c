#include "launcher/job/option_handlers.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/job/hostfile.h"
#include "launcher/job/variables.h"
#include "launcher/os/cpu_choice.h"

static int refuse_value(struct parser *p, const char *value, const char *expected)
{
    return cause_set(p->cause, -EINVAL, "%s takes %s, not '%s'", p->spelling, expected, value);
}

static int take_number(struct parser *p, int least, int most, int *out)
{
    if (text_to_int(p->values[0], least, most, out))
        return 0;
    return cause_set(p->cause, -EINVAL, "%s takes a number from %d to %d, not '%s'", p->spelling,
                     least, most, p->values[0]);
}

static int store_text(struct parser *p, char **field, const char *text)
{
    if (!*text)
        return cause_set(p->cause, -EINVAL, "%s has an empty value", p->spelling);
    free(*field);
    *field = alloc_format("%s", text);
    return 0;
}

static int export(struct parser *p, const char *name, const char *value)
{
    if (setting_export(name, value, true) < 0)
        return cause_set(p->cause, -EINVAL, "'%s' is not the name of a setting", name);
    return 0;
}

/* Counts and hosts */

int take_count(struct parser *p)
{
    return take_number(p, 0, MAX_RANKS, &p->section->rank_count);
}

int take_per_host(struct parser *p)
{
    return take_number(p, 1, MAX_RANKS, &p->job->policy.per_host);
}

int take_one_per_host(struct parser *p)
{
    p->job->policy.per_host = 1;
    return 0;
}

int take_per_socket(struct parser *p)
{
    p->job->policy.map_stated = true;
    p->job->policy.map_level = LEVEL_PACKAGE;
    return take_number(p, 1, MAX_RANKS, &p->job->policy.per_object);
}

int take_ppn(struct parser *p)
{
    p->job->policy.wraps = true;
    return take_number(p, 1, MAX_RANKS, &p->job->policy.ppn);
}

int take_round_robin(struct parser *p)
{
    p->values[0] = "1";
    return take_ppn(p);
}

int take_hosts(struct parser *p)
{
    return hosts_add_list(&p->section->hosts, p->values[0], p->cause);
}

int take_hostfile(struct parser *p)
{
    return hostfile_read(p->values[0], &p->section->filed, p->cause);
}

int take_hydra_hosts(struct parser *p)
{
    p->job->policy.wraps = true;
    return hosts_add_list(&p->job->hosts, p->values[0], p->cause);
}

int take_hydra_hostfile(struct parser *p)
{
    p->job->policy.wraps = true;
    return hostfile_read(p->values[0], &p->job->hosts, p->cause);
}

int take_default_hostfile(struct parser *p)
{
    return store_text(p, &p->job->default_hostfile, p->values[0]);
}

int take_oversubscribe(struct parser *p)
{
    p->job->policy.oversubscribe = OVERSUBSCRIBE_FREELY;
    return 0;
}

int take_no_oversubscribe(struct parser *p)
{
    p->job->policy.oversubscribe = OVERSUBSCRIBE_NEVER;
    return 0;
}

int take_app_file(struct parser *p)
{
    if (p->app_file)
        return cause_set(p->cause, -EINVAL, "only one file of programs can be given");
    return store_text(p, &p->app_file, p->values[0]);
}

/* Placement */

int take_map_by(struct parser *p)
{
    return policy_parse_map(&p->job->policy, p->values[0], p->cause);
}

int take_rank_by(struct parser *p)
{
    return policy_parse_rank(&p->job->policy, p->values[0], p->cause);
}

int take_bind_to(struct parser *p)
{
    return policy_parse_bind(&p->job->policy, p->values[0], p->cause);
}

/* --bynode and its like */
int take_map_shorthand(struct parser *p)
{
    return policy_parse_map(&p->job->policy, strstr(p->spelling, "by") + 2, p->cause);
}

/* --bind-to-core and its like */
int take_bind_shorthand(struct parser *p)
{
    return policy_parse_bind(&p->job->policy, strrchr(p->spelling, '-') + 1, p->cause);
}

int take_ppr(struct parser *p)
{
    char *policy = alloc_format("ppr:%s", p->values[0]);
    int rc = policy_parse_map(&p->job->policy, policy, p->cause);
    free(policy);
    return rc < 0 ? refuse_value(p, p->values[0], "N:OBJECT, such as 2:socket") : 0;
}

int take_width(struct parser *p)
{
    return take_number(p, 1, MAX_CPUS, &p->job->policy.width);
}

int take_gpus(struct parser *p)
{
    return take_number(p, 1, MAX_GPUS, &p->job->gpus_per_rank);
}

int take_cpu_set(struct parser *p)
{
    int rc = cpu_choice_mark(p->values[0], NULL, LEVEL_CORE, NULL, p->cause);
    return rc < 0 ? rc : store_text(p, &p->job->policy.cpu_set, p->values[0]);
}

int take_rankfile(struct parser *p)
{
    return store_text(p, &p->job->policy.file, p->values[0]);
}

/* Calls `take_word` for each word of Open MPI 5's lists, such as "tag,timestamp". */
static int take_words(struct parser *p, bool (*take_word)(struct parser *, const char *),
                      const char *expected)
{
    struct strings words = { 0 };
    strings_add_words(&words, p->values[0], ",:");
    int rc = words.count ? 0 : refuse_value(p, p->values[0], expected);
    for (size_t i = 0; i < words.count && rc == 0; i++)
        if (!take_word(p, words.items[i]))
            rc = refuse_value(p, words.items[i], expected);
    strings_free(&words);
    return rc;
}

/* Open MPI 5 takes any start of a word, in either case. */
static bool abbreviates(const char *word, const char *whole)
{
    return strncasecmp(word, whole, strlen(word)) == 0;
}

static bool take_display_word(struct parser *p, const char *word)
{
    bool map = abbreviates(word, "map-devel"), bindings = abbreviates(word, "bindings"),
         hosts = abbreviates(word, "allocation");
    p->job->shows_map |= map;
    p->job->shows_bindings |= bindings;
    p->job->shows_hosts |= hosts;
    return map || bindings || hosts;
}

int take_display(struct parser *p)
{
    return take_words(p, take_display_word, "map, bindings or allocation");
}

/* The ranks' environment */

int take_variable(struct parser *p)
{
    return variables_add(&p->section->program.variables, p->values[0], p->cause);
}

int take_section_value(struct parser *p)
{
    return variables_set(&p->section->program.variables, p->values[0], p->values[1], p->cause);
}

int take_job_value(struct parser *p)
{
    return variables_set(&p->job->variables, p->values[0], p->values[1], p->cause);
}

int take_section_none(struct parser *p)
{
    p->section->program.skips_defaults = true;
    return 0;
}

int take_section_list(struct parser *p)
{
    take_section_none(p);
    return variables_add_defaults(&p->section->program.variables, p->values[0], ", ", p->cause);
}

int take_job_list(struct parser *p)
{
    p->job->skips_defaults = true;
    return variables_add_defaults(&p->job->variables, p->values[0], ", ", p->cause);
}

int take_directory(struct parser *p)
{
    return store_text(p, &p->section->program.directory, p->values[0]);
}

int take_search_path(struct parser *p)
{
    return store_text(p, &p->section->program.search_path, p->values[0]);
}

/* Settings, and reaching hosts */

int take_setting(struct parser *p)
{
    return export(p, p->values[0], p->values[1]);
}

int take_pmix_setting(struct parser *p)
{
    char *name = alloc_format("PMIX_MCA_%s", p->values[0]);
    int rc = variables_set(&p->job->variables, name, p->values[1], p->cause);
    free(name);
    return rc;
}

int take_tune_files(struct parser *p)
{
    strings_add_words(&p->tune_files, p->values[0], ",");
    return 0;
}

int take_interface(struct parser *p)
{
    int rc = export(p, setting_name(SETTING_TCP_IF_INCLUDE), p->values[0]);
    return rc < 0 ? rc : export(p, setting_name(SETTING_OOB_IF_INCLUDE), p->values[0]);
}

int take_report_transports(struct parser *p)
{
    return export(p, setting_name(SETTING_REPORT_TRANSPORTS), "1");
}

int take_launcher(struct parser *p)
{
    const char *name = p->values[0];
    p->names_other_launcher = strcmp(name, "kubectl") != 0;
    p->job->local_only = strcmp(name, "fork") == 0;
    p->job->kubernetes.is_used |= strcmp(name, "kubectl") == 0;
    if (strcmp(name, "rsh") == 0)
        return setting_export(setting_name(SETTING_RSH_AGENT), name, false);
    return text_has_word("ssh kubectl fork", name)
               ? 0
               : refuse_value(p, name,
                              "ssh, rsh, kubectl or fork (-launcher-exec names any other command)");
}

int take_pods(struct parser *p)
{
    p->job->kubernetes.is_used = true;
    return store_text(p, &p->job->kubernetes.selector, p->values[0]);
}

int take_container(struct parser *p)
{
    p->job->kubernetes.is_used = true;
    return store_text(p, &p->job->kubernetes.container, p->values[0]);
}

/* One that kubectl spells the same. */
int take_kubectl_option(struct parser *p)
{
    if (!*p->values[0])
        return cause_set(p->cause, -EINVAL, "%s has an empty value", p->spelling);
    char *option = alloc_format("--%s=%s", p->spelling + strspn(p->spelling, "-"), p->values[0]);
    strings_add(&p->job->kubernetes.options, option);
    free(option);
    p->job->kubernetes.is_used = true;
    return 0;
}

int take_rsh_agent(struct parser *p)
{
    return export(p, setting_name(SETTING_RSH_AGENT), p->values[0]);
}

int take_rsh_args(struct parser *p)
{
    return export(p, setting_name(SETTING_RSH_ARGS), p->values[0]);
}

static int take_seconds(struct parser *p, enum setting setting, int least)
{
    enum { A_DAY = 86400 };
    int unused, rc = take_number(p, least, A_DAY, &unused);
    return rc < 0 ? rc : export(p, setting_name(setting), p->values[0]);
}

int take_launch_timeout(struct parser *p)
{
    return take_seconds(p, SETTING_LAUNCH_TIMEOUT, 1);
}

int take_host_timeout(struct parser *p)
{
    return take_seconds(p, SETTING_HOST_TIMEOUT, 0);
}

int take_grace(struct parser *p)
{
    return take_seconds(p, SETTING_GRACE, 0);
}

int take_summary(struct parser *p)
{
    return store_text(p, &p->job->summary, p->values[0]);
}

int take_prefix(struct parser *p)
{
    return store_text(p, &p->job->prefix, p->values[0]);
}

int take_resource_manager(struct parser *p)
{
    if (strcmp(p->values[0], "user") == 0)
        return 0;
    return refuse_value(p, p->values[0], "only user (name the hosts with -f)");
}

int take_timeout(struct parser *p)
{
    p->job->timeout = 0;
    return strcmp(p->values[0], "-1") == 0 ? 0 : take_number(p, 0, INT_MAX, &p->job->timeout);
}

int take_universe_size(struct parser *p)
{
    p->job->universe_size = strcasecmp(p->values[0], "infinite") == 0 ? -1 : 0;
    if (p->job->universe_size || strcasecmp(p->values[0], "system") == 0)
        return 0;
    return take_number(p, 1, INT_MAX, &p->job->universe_size);
}

/* Streams */

int take_rank_prefix(struct parser *p)
{
    return store_text(p, &p->job->output.prefix_pattern, "[%r] ");
}

static int take_pattern(struct parser *p, char **field)
{
    for (const char *at = p->values[0]; (at = strchr(at, '%')); at += 2)
        if (!at[1] || !strchr("rgpht%", at[1]))
            return refuse_value(p, p->values[0], "text with %r, %h, %p, %g, %t or %%");
    return store_text(p, field, p->values[0]);
}

int take_prefix_pattern(struct parser *p)
{
    return take_pattern(p, &p->job->output.prefix_pattern);
}

int take_stdout_pattern(struct parser *p)
{
    return take_pattern(p, &p->job->output.file_patterns[0]);
}

int take_stderr_pattern(struct parser *p)
{
    return take_pattern(p, &p->job->output.file_patterns[1]);
}

static bool take_output_word(struct parser *p, const char *word)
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
        return abbreviates(word, "rank") && take_rank_prefix(p) == 0;
    return true;
}

int take_output(struct parser *p)
{
    return take_words(p, take_output_word,
                      "tag, rank, timestamp, merge-stderr-to-stdout, dir=DIR, nocopy or nojobid");
}

int take_output_folder(struct parser *p)
{
    /* Any other colon is part of the path. */
    for (char *end; (end = strrchr(p->values[0], ':'));) {
        char *word = strrchr(end, ',') ? strrchr(end, ',') : end;
        if (strcasecmp(word + 1, "nocopy") != 0 && strcasecmp(word + 1, "nojobid") != 0)
            break;
        take_output_word(p, word + 1);
        *word = '\0';
    }
    return store_text(p, &p->job->output.folder, p->values[0]);
}

int take_stdin(struct parser *p)
{
    const char *value = p->values[0];
    p->job->stdin_rank = strcasecmp(value, "all") == 0 ? STDIN_TO_ALL : STDIN_TO_NONE;
    if (strcasecmp(value, "all") == 0 || strcasecmp(value, "none") == 0 ||
        text_to_int(value, 0, MAX_RANKS - 1, &p->job->stdin_rank))
        return 0;
    return refuse_value(p, value, "a rank, all or none");
}

int take_help(struct parser *p)
{
    p->job->action = JOB_SHOW_HELP;
    return 0;
}

int take_version(struct parser *p)
{
    p->job->action = JOB_SHOW_VERSION;
    return 0;
}
