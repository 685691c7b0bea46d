#include "launcher/job/intel_pinning.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/os/cpu_choice.h"

/* Converts "3,0-2", in which each CPU is for one rank, to what --bind-to user: takes. */
static bool convert_list(char *text, struct buffer *out)
{
    int first, last, count = 0;
    for (char *item; (item = strsep(&text, ","));) {
        if (!cpu_choice_parse_range(item, &first, &last) || (count += last - first + 1) > MAX_CPUS)
            return false;
        for (; first <= last; first++)
            buffer_printf(out, "%s%d", buffer_length(out) ? "," : "", first);
    }
    return true;
}

/* Returns the first number in OMP_NUM_THREADS, as a program gets it; or 0. */
static int count_threads(const struct job *job, int section)
{
    static const char start[] = "OMP_NUM_THREADS=";
    const struct strings *lists[] = { &job->variables, &job->sections[section].program.variables };
    const char *value = getenv("OMP_NUM_THREADS");
    for (size_t l = 0; l < COUNT_OF(lists); l++)
        for (size_t i = 0; i < lists[l]->count; i++)
            if (text_starts_with(lists[l]->items[i], start))
                value = lists[l]->items[i] + strlen(start);
    long count = value ? strtol(value, NULL, 10) : 0;
    return count > 0 && count <= MAX_CPUS ? (int)count : 0;
}

static bool says(enum setting setting, const char *word)
{
    return strcasecmp(setting_text(setting), word) == 0;
}

static bool parse_domain(struct job *job, char *text)
{
    struct policy *policy = &job->policy;
    const char *shape = strsep(&text, ":");
    policy->bind = BIND_TO_DOMAINS;
    policy->bind_level = says(SETTING_PIN_CELL, "core") ? LEVEL_CORE : LEVEL_HWTHREAD;
    policy->domain_order = says(SETTING_PIN_ORDER, "compact")   ? DOMAINS_COMPACT
                           : says(SETTING_PIN_ORDER, "scatter") ? DOMAINS_SCATTERED
                                                                : DOMAINS_BUNCHED;
    policy->domain_size = 1;
    if (text && strcmp(text, "compact") != 0)
        return false;
    for (int i = 1; strcmp(shape, "omp") == 0 && i < job->section_count; i++)
        if (count_threads(job, i) != count_threads(job, 0))
            return false;
    if (strcmp(shape, "omp") == 0 || strcmp(shape, "auto") == 0)
        policy->domain_size = *shape == 'o' ? count_threads(job, 0) : 0;
    else if (!text_to_int(shape, 1, MAX_CPUS, &policy->domain_size))
        return policy_parse_level(shape, &policy->bind_level);
    return true;
}

void intel_pinning_apply(struct job *job)
{
    struct policy *policy = &job->policy;
    const char *domain = setting_text(SETTING_PIN_DOMAIN), *list = setting_text(SETTING_PIN_LIST);
    if (!(*setting_text(SETTING_PIN) ? setting_is_on(SETTING_PIN) : *domain || *list) ||
        policy->bind != BIND_UNSTATED || policy->map_level != LEVEL_HOST || policy->file ||
        policy->cpus_per_rank)
        return;
    struct buffer lists = { 0 };
    const char *stated = *domain ? domain : *list ? list : "auto";
    char *text = alloc_format("%s", stated);
    bool known = *domain || !*list ? parse_domain(job, text)
                 : says(SETTING_PIN_LIST, "allcores")
                     ? parse_domain(job, (char[]){ "core" })
                     : convert_list(text, &lists) && policy_parse_lists(policy, lists.memory);
    policy->lists_are_intels = true;
    if (!known)
        policy->bind = BIND_UNSTATED;
    if (!known && !job->quiet)
        message("warning: %s=%.80s has no effect; use --bind-to",
                *domain ? "I_MPI_PIN_DOMAIN" : "I_MPI_PIN_PROCESSOR_LIST", stated);
    buffer_free(&lists);
    free(text);
}
