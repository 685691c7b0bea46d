#include "launcher/job/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/job/allocation.h"
#include "launcher/job/help.h"
#include "launcher/job/intel_pinning.h"
#include "launcher/job/launcher_choice.h"
#include "launcher/job/mca_files.h"
#include "launcher/job/network_job.h"
#include "launcher/job/option_table.h"
#include "launcher/job/rank_list.h"
#include "launcher/job/textfile.h"
#include "launcher/job/unsupported.h"
#include "launcher/job/variables.h"
#include "launcher/job/wrappers.h"

static const struct option_def *find_option(const char *spelling)
{
    const char *name = spelling + 1 + (spelling[1] == '-');
    size_t length = strlen(name);
    for (size_t i = 0; i < option_table_size; i++) {
        for (const char *known = option_table[i].spellings; known && *known;) {
            known += strspn(known, " -");
            size_t known_length = strcspn(known, " ");
            if (known_length == length && strncmp(known, name, length) == 0)
                return &option_table[i];
            known += known_length;
        }
    }
    return NULL;
}

static int apply(struct option_parser *p, const struct option_def *option)
{
    p->option = option;
    if (option->flag)
        *(bool *)((char *)p->job + option->flag) = true;
    return option->handler ? option->handler(p) : 0;
}

/* Takes one option and its values. Returns how many words that was, or -errno. */
static int take_option(struct option_parser *p, char **words)
{
    char *joined = words[0];
    p->spelling = strsep(&joined, "=");
    const struct option_def *option = find_option(p->spelling);
    if (!option)
        return help_suggest(p->spelling, p->cause);
    if (option->kind == OPTION_REFUSED)
        return cause_set(p->cause, -EINVAL, "%s is not supported: %s", p->spelling, option->help);
    int wanted = !*option->values ? 0 : 1 + (strchr(option->values, ' ') != NULL), taken = 1;
    if (joined && !wanted)
        return cause_set(p->cause, -EINVAL, "%s takes no value", p->spelling);
    for (int i = 0; i < wanted; i++) {
        if (!(p->values[i] = joined ? joined : words[taken++]))
            return cause_set(p->cause, -EINVAL, "%s needs %s", p->spelling, option->values);
        joined = i == 0 && option->joins_values ? strchr(p->values[0], '=') : NULL;
        if (joined)
            *joined++ = '\0';
    }
    p->given[option - option_table] = true;
    int rc = apply(p, option);
    return rc < 0 ? rc : taken;
}

/* Starts a new section, unless the current one still has no program. So options that come before
 * --app, or on a line of their own in its file, apply to the next program. */
static void open_section(struct option_parser *p)
{
    struct job *job = p->job;
    if (p->section && !p->section->program.argv.count)
        return;
    job->sections =
        alloc_resize(job->sections, (size_t)job->section_count + 1, sizeof *job->sections);
    p->section = &job->sections[job->section_count++];
    *p->section = (struct section){ 0 };
}

/* Parses [OPTION...] PROGRAM [ARGUMENT...], and again after each ":". */
static int take_sections(struct option_parser *p, char **words)
{
    while (*words && p->job->action == JOB_RUN) {
        open_section(p);
        bool more_options = true;
        while (more_options && *words && **words == '-' && p->job->action == JOB_RUN) {
            more_options = strcmp(*words, "--") != 0;
            int taken = more_options ? take_option(p, words) : 1;
            if (taken < 0)
                return taken;
            words += taken;
        }
        if (p->job->action == JOB_SHOW_HELP && *words)
            p->job->action = JOB_SHOW_ALL_HELP;
        for (; *words && strcmp(*words, ":") != 0; words++)
            strings_add(&p->section->program.argv, *words);
        if (*words && !p->section->program.argv.count && p->job->action == JOB_RUN)
            return cause_set(p->cause, -EINVAL, "':' must follow a program");
        words += *words != NULL;
    }
    return 0;
}

static int take_app_line(void *parser, char *line, struct cause *cause)
{
    struct option_parser *p = parser;
    struct cause *outer = p->cause;
    struct strings words = { 0 };
    p->cause = cause;
    int rc = strings_add_quoted(&words, line) ? take_sections(p, words.items)
                                              : cause_set(cause, -EINVAL, "a quote is not closed");
    p->cause = outer;
    strings_free(&words);
    return rc;
}

/* Each of these settings stands for an option. */
static const struct {
    enum setting setting;
    const char *option;
} implied[] = {
    { SETTING_PER_HOST, "-N" },
    { SETTING_ONE_PER_HOST, "--pernode" },
    { SETTING_PER_SOCKET, "--npersocket" },
    { SETTING_PPR, "--ppr" },
    { SETTING_BY_NODE, "--bynode" },
    { SETTING_BY_SLOT, "--byslot" },
    { SETTING_BY_CORE, "--bycore" },
    { SETTING_BIND_TO_CORE, "--bind-to-core" },
    { SETTING_BIND_TO_SOCKET, "--bind-to-socket" },
    { SETTING_NO_LOCAL, "--nolocal" },
    { SETTING_RANKFILE, "--rankfile" },
    { SETTING_CPUS_PER_RANK, "--cpus-per-rank" },
    { SETTING_CPU_SET, "--cpu-set" },
    { SETTING_MAP_BY, "--map-by" },
    { SETTING_RANK_BY, "--rank-by" },
    { SETTING_BIND_TO, "--bind-to" },
    { SETTING_HWTHREAD_CPUS, "--use-hwthread-cpus" },
    { SETTING_OVERSUBSCRIBE, "--oversubscribe" },
    { SETTING_NO_OVERSUBSCRIBE, "--nooversubscribe" },
    { SETTING_REPORT_BINDINGS, "--report-bindings" },
    { SETTING_DISPLAY_MAP, "--display-map" },
    { SETTING_DISPLAY_HOSTS, "--display-allocation" },
    { SETTING_DISPLAY, "--display" },
    { SETTING_DRY_RUN, "--dry-run" },
    { SETTING_OUTPUT, "--output" },
    { SETTING_MERGE_STDERR, "--merge-stderr-to-stdout" },
    { SETTING_OUTPUT_FOLDER, "--output-filename" },
    { SETTING_TAG_OUTPUT, "--tag-output" },
    { SETTING_TIMESTAMP_OUTPUT, "--timestamp-output" },
    { SETTING_TIMEOUT, "--timeout" },
    { SETTING_MAX_RESTARTS, "--max-restarts" },
    { SETTING_MIN_RANKS, "--min-np" },
    { SETTING_FWD_ENVIRONMENT, "-genvall" },
    { SETTING_TORCH_ENV, "--torch-env" },
    { SETTING_SHOW_RANKS, "--show-ranks" },
    { SETTING_PROFILE, "--profile" },
    { SETTING_TRACE, "--trace" },
    { SETTING_STACK_TRACES, "--get-stack-traces" },
};

/* Applies the option that a setting stands for, unless the command line gave it. */
static int take_implied(struct option_parser *p, enum setting setting, const char *spelling)
{
    const struct option_def *option = find_option(spelling);
    bool is_text = *option->values && strcmp(option->values, "N") != 0; /* A count of 0 is none. */
    if (p->given[option - option_table] ||
        !(is_text ? *setting_text(setting) : setting_is_on(setting)))
        return 0;
    char *value = p->values[0] = alloc_format("%s", setting_text(setting));
    p->spelling = spelling;
    int rc = apply(p, option);
    free(value);
    if (rc == 0)
        return 0;
    struct cause fault = *p->cause;
    return cause_set(p->cause, rc, "the setting %s, from the environment or a file: %s",
                     setting_name(setting), fault.text);
}

/* Open MPI's setting rmaps lists the mappers that it may use. Only seq is a policy in itself. */
static int take_mappers(const struct policy *stated, struct policy *defaults, struct cause *cause)
{
    const char *list = setting_text(SETTING_MAPPERS);
    bool has_ppr =
        stated->per_host || stated->per_object || defaults->per_host || defaults->per_object;
    if (text_list_allows(list, "round_robin") || (text_list_allows(list, "ppr") && has_ppr) ||
        (text_list_allows(list, "rank_file") && (stated->file || defaults->file)))
        return 0;
    if (text_list_allows(list, "seq"))
        return policy_parse_map(defaults, "seq", cause);
    return cause_set(cause, -EINVAL,
                     "the setting rmaps is '%.80s', which leaves no mapper for this job; use "
                     "--map-by or --rankfile",
                     list);
}

/* Returns the last value that these variables give a setting, or else `value`. */
static const char *value_in(const struct strings *variables, enum setting setting,
                            const char *value)
{
    for (size_t i = 0; i < variables->count; i++) {
        const char *found = setting_value_in(setting, variables->items[i]);
        value = found && *found ? found : value;
    }
    return value;
}

static int take_named_variable(struct option_parser *p, enum setting setting)
{
    const char *shared = value_in(&p->job->variables, setting, NULL), *chosen = NULL;
    for (int i = 0; i < p->job->section_count; i++) {
        const char *value = value_in(&p->job->sections[i].program.variables, setting, shared);
        if (value && chosen && strcmp(value, chosen) != 0)
            return cause_set(
                p->cause, -EINVAL, "the setting %s must be the same for all programs of a job%s",
                setting_name(setting), setting == SETTING_LIBRARY ? "" : "; use --rankfile");
        chosen = value ? value : chosen;
    }
    int rc = chosen ? setting_export(setting_name(setting), chosen, true) : 0;
    return rc < 0 ? cause_set(p->cause, rc, "cannot set a variable: %s", strerror(-rc)) : 0;
}

/* These settings count for mpirun too when they are named for the ranks, as in -x
 * MUSTER_LIBRARY=own or -genv I_MPI_PIN 0. */
static int take_named_variables(struct option_parser *p)
{
    static const enum setting named[] = { SETTING_HYDRA_PPN, SETTING_PIN,      SETTING_PIN_DOMAIN,
                                          SETTING_PIN_LIST,  SETTING_PIN_CELL, SETTING_PIN_ORDER };
    bool has_library = p->given[find_option("--library") - option_table];
    int rc = has_library ? 0 : take_named_variable(p, SETTING_LIBRARY);
    for (size_t i = 0; i < COUNT_OF(named) && rc == 0; i++)
        rc = take_named_variable(p, named[i]);
    /* Intel's launcher takes these from -genv too, as if they were in its own environment. */
    for (char **item = p->job->variables.items; item && *item && rc == 0; item++) {
        char *name = alloc_format("%s", *item), *value = name;
        strsep(&value, "=");
        if (value &&
            (text_starts_with(name, "I_MPI_HYDRA_") ||
             text_has_word("I_MPI_JOB_TIMEOUT I_MPI_MPIEXEC_TIMEOUT", name)) &&
            setenv(name, value, 1) < 0)
            rc = cause_from_errno(p->cause, "cannot set a variable");
        free(name);
    }
    settings_invalidate();
    return rc;
}

static int take_defaults(struct option_parser *p)
{
    struct job *job = p->job;
    int rc = mca_files_read(&p->tune_files, job, p->cause);
    if (rc < 0 || (rc = take_named_variables(p)) < 0 || (rc = settings_load(p->cause)) < 0)
        return rc;
    if ((rc = launcher_choice_from_settings(job, p->cause)) < 0)
        return rc;
    /* The settings are parsed into a policy of their own, so that they cannot override any part of
     * the one from the command line. */
    struct policy stated = job->policy;
    job->policy = POLICY_DEFAULT;
    for (size_t i = 0; i < COUNT_OF(implied) && rc == 0; i++)
        rc = take_implied(p, implied[i].setting, implied[i].option);
    rc = rc < 0 ? rc : take_mappers(&stated, &job->policy, p->cause);
    policy_apply_defaults(&stated, &job->policy);
    job->policy = stated;
    if (rc < 0)
        return rc;
    intel_pinning_apply(job);
    return variables_add_defaults(&job->variables, setting_text(SETTING_ENV_LIST),
                                  setting_text(SETTING_ENV_LIST_DELIMITER), p->cause);
}

/* Variables and hosts that come before --app on the command line apply to every program in the
 * file. */
static int share_leading_options(struct option_parser *p)
{
    struct section *leading = p->section;
    struct program *program = &leading->program;
    if (program->argv.count || p->job->section_count > 1)
        return cause_set(p->cause, -EINVAL, "name programs in %s or on the command line, not both",
                         p->app_file);
    strings_add_all(&p->job->variables, &program->variables);
    strings_free(&program->variables);
    p->job->leading_sources = p->job->source_count;
    return allocation_promote(p->job, leading, p->cause);
}

/* Returns why the options about restarts cannot be followed, or NULL. */
static const char *fault_in_restarts(const struct job *job)
{
    if (!job->max_restarts)
        return job->min_ranks        ? "--min-np needs --max-restarts"
               : job->wants_recovery ? "--enable-recovery needs --max-restarts"
                                     : NULL;
    if (!setting_number(SETTING_HOST_TIMEOUT))
        return "--max-restarts needs a --host-timeout, to end the ranks of a host that is cut off";
    if (!job->min_ranks)
        return NULL;
    if (job->section_count > 1 || job->rankfile_size)
        return "--min-np cannot shrink a job that has several programs or a rankfile";
    if (job->sections[0].rank_count && job->min_ranks > job->sections[0].rank_count)
        return "--min-np is more than the job's ranks";
    return job->stdin_rank >= job->min_ranks ? "--min-np may leave out the rank that --stdin names"
                                             : NULL;
}

static int parse(struct option_parser *p, char **words)
{
    open_section(p);
    int rc = take_sections(p, words);
    if (rc == 0 && p->app_file && p->job->action == JOB_RUN && (rc = share_leading_options(p)) == 0)
        rc = textfile_read_as(p->app_file, "file of programs",
                              TEXTFILE_CONTINUATION |
                                  (p->app_is_open_mpis ? TEXTFILE_LINE_COMMENTS : 0),
                              take_app_line, p, p->cause);
    if (rc < 0 || p->job->action != JOB_RUN)
        return rc;
    if (p->job->checks_network && (rc = network_job_begin(p->job, p->cause)) < 0)
        return rc;
    if (!p->section->program.argv.count && p->app_file)
        return cause_set(p->cause, -EINVAL, "%s ends without naming a program", p->app_file);
    if (!p->section->program.argv.count)
        return cause_set(p->cause, -EINVAL, "no program is named; see mpirun --help");
    if (p->job->launcher && p->job->launcher != LAUNCHER_KUBECTL && p->job->kubernetes.is_used)
        return cause_set(p->cause, -EINVAL,
                         "options about pods need --launcher kubectl, and no other");
    rc = take_defaults(p);
    /* A pod has its own variables, and mpirun's may be those of a laptop, so they are not
     * forwarded. */
    for (int i = 0; i < p->job->section_count; i++) {
        p->job->sections[i].program.skips_defaults |=
            p->job->skips_defaults || p->job->kubernetes.is_used;
        p->job->sections[i].preloads_binary |= rc == 0 && setting_is_on(SETTING_PRELOAD_BINARY);
    }
    if (p->job->checks_network)
        network_job_override_defaults(p->job);
    const char *shown = p->job->output.shown_ranks;
    if (rc == 0 && shown && rank_list_mark(shown, NULL, 0) < 0)
        return cause_set(p->cause, -EINVAL, "--show-ranks takes a list such as 0,4-7, not '%.80s'",
                         shown);
    if (rc < 0 || (rc = allocation_resolve(p->job, p->cause)) < 0 ||
        (rc = unsupported_check(p->job, p->cause)) < 0)
        return rc;
    if (fault_in_restarts(p->job))
        return cause_set(p->cause, -EINVAL, "%s", fault_in_restarts(p->job));
    return wrappers_parse(p->job, p->launch_agent, p->fork_agent, p->cause);
}

int options_parse(char **words, struct job *job, struct cause *cause)
{
    *job = (struct job){ .policy = POLICY_DEFAULT, .started_at = time(NULL) };
    /* Under this name, there is no doubt about whose meaning -hostfile has. */
    job->policy.wraps = strcmp(program_invocation_short_name, "mpiexec.hydra") == 0;
    struct option_parser parser = { .job = job,
                                    .cause = cause,
                                    .given = alloc_zeroed(option_table_size, sizeof(bool)) };
    int rc = parse(&parser, words);
    strings_free(&parser.tune_files);
    free(parser.app_file);
    free(parser.launch_agent);
    free(parser.fork_agent);
    free(parser.given);
    return rc;
}

void options_free(struct job *job)
{
    for (int i = 0; i < job->section_count; i++) {
        program_free(&job->sections[i].program);
        strings_free(&job->sections[i].preloaded_files);
    }
    allocation_free(job);
    for (int i = 0; i < job->source_count; i++)
        free(job->sources[i].text);
    free(job->sources);
    strings_free(&job->variables);
    strings_free(&job->kubernetes.options);
    strings_free(&job->launch_agent);
    char *texts[] = { job->policy.file,
                      job->policy.cpu_set,
                      job->policy.cpu_lists,
                      job->default_hostfile,
                      job->prefix,
                      job->summary,
                      job->trace,
                      job->output.shown_ranks,
                      job->kubernetes.selector,
                      job->kubernetes.container,
                      job->output.prefix_pattern,
                      job->output.folder,
                      job->output.file_patterns[0],
                      job->output.file_patterns[1] };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
}
