#include "launcher/job/policy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/job/program.h"
#include "launcher/os/cpu_choice.h"

#define OBJECTS "hwthread, core, l1cache, l2cache, l3cache, numa, socket, package"

static bool is(const char *word, const char *expected)
{
    return word && strcasecmp(word, expected) == 0;
}

/* Returns what follows "KEY=", or NULL. */
static const char *value_of(const char *word, const char *key)
{
    size_t length = strlen(key);
    return strncasecmp(word, key, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

bool policy_parse_level(const char *word, enum level *out)
{
    static const struct {
        const char *name;
        enum level level;
    } levels[] = {
        { "hwthread", LEVEL_HWTHREAD }, { "rr", LEVEL_HWTHREAD },    { "core", LEVEL_CORE },
        { "l1cache", LEVEL_L1 },        { "l2cache", LEVEL_L2 },     { "l3cache", LEVEL_L3 },
        { "numa", LEVEL_NUMA },         { "socket", LEVEL_PACKAGE }, { "package", LEVEL_PACKAGE },
        { "board", LEVEL_HOST },        { "machine", LEVEL_HOST },   { "node", LEVEL_HOST },
        { "cache1", LEVEL_L1 },         { "cache2", LEVEL_L2 },      { "cache3", LEVEL_L3 },
        { "cache", LEVEL_L3 },          { "sock", LEVEL_PACKAGE },
    };
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        if (is(word, levels[i].name)) {
            *out = levels[i].level;
            return true;
        }
    }
    return false;
}

static void replace(char **field, const char *text)
{
    free(*field);
    *field = alloc_format("%s", text);
}

/* Cuts off the next word, or returns NULL at the end. Words are separated by colons or commas,
 * except that a comma before a digit is part of a list of CPUs. */
static char *take_qualifier(char **rest)
{
    char *word = *rest, *end = word;
    while (end && *end && *end != ':' && (*end != ',' || (end[1] >= '0' && end[1] <= '9')))
        end++;
    *rest = end && *end ? end + 1 : NULL;
    if (end)
        *end = '\0';
    return word;
}

static bool parse_map_qualifier(struct policy *policy, const char *word)
{
    if (value_of(word, "pe"))
        return text_to_int(value_of(word, "pe"), 1, MAX_CPUS, &policy->cpus_per_rank);
    if (value_of(word, "pe-list"))
        replace(&policy->cpu_set, value_of(word, "pe-list"));
    else if (value_of(word, "file"))
        replace(&policy->file, value_of(word, "file"));
    else if (is(word, "oversubscribe"))
        policy->oversubscribe = OVERSUBSCRIBE_FREELY;
    else if (is(word, "nooversubscribe"))
        policy->oversubscribe = OVERSUBSCRIBE_NEVER;
    else if (is(word, "hwtcpus") || is(word, "corecpus"))
        policy->counts_hwthreads = is(word, "hwtcpus");
    else if (is(word, "nolocal"))
        policy->skips_local = true;
    else if (is(word, "ordered"))
        policy->bind = BIND_TO_EACH_CPU;
    else if (is(word, "span"))
        policy->hosts_by = HOSTS_BY_SPAN;
    else
        return !*word || is(word, "inherit") || is(word, "noinherit"); /* no effect without spawn */
    return true;
}

static bool parse_map_object(struct policy *policy, const char *word, char **rest)
{
    if (!*word || value_of(word, "pe-list"))
        return parse_map_qualifier(policy, word);
    policy->map_stated = true;
    policy->map_level = LEVEL_HOST;
    policy->per_object = 0;
    policy->hosts_by = is(word, "node")  ? HOSTS_BY_NODE
                       : is(word, "seq") ? HOSTS_BY_LINE
                                         : HOSTS_BY_SLOT;
    if (is(word, "ppr"))
        return text_to_int(take_qualifier(rest), 1, MAX_RANKS, &policy->per_object) &&
               policy_parse_level(take_qualifier(rest), &policy->map_level);
    return is(word, "slot") || is(word, "seq") || is(word, "rankfile") ||
           policy_parse_level(word, &policy->map_level);
}

int policy_parse_map(struct policy *policy, const char *text, struct cause *cause)
{
    char *copy = alloc_format("%s", text), *rest = copy;
    const char *word = take_qualifier(&rest);
    int rc = 0;
    if (!parse_map_object(policy, word, &rest))
        rc = cause_set(cause, -EINVAL,
                       "--map-by takes slot, node, " OBJECTS ", ppr:N:OBJECT or seq, not '%s'",
                       text);
    for (const char *qualifier; rc == 0 && (qualifier = take_qualifier(&rest));)
        if (!parse_map_qualifier(policy, qualifier))
            rc = cause_set(
                cause, -EINVAL,
                "--map-by can be qualified by PE=N, SPAN, OVERSUBSCRIBE, NOOVERSUBSCRIBE, "
                "HWTCPUS, NOLOCAL, PE-LIST=CPUS or FILE=PATH, not '%s'",
                qualifier);
    if (rc == 0 && is(word, "rankfile") && !policy->file)
        rc = cause_set(cause, -EINVAL, "--map-by rankfile needs :FILE=PATH");
    free(copy);
    return rc;
}

int policy_parse_rank(struct policy *policy, const char *text, struct cause *cause)
{
    char *copy = alloc_format("%s", text), *rest = copy;
    const char *word = take_qualifier(&rest);
    policy->rank_level = LEVEL_COUNT;
    policy->rank_by = is(word, "slot")   ? RANK_BY_SLOT
                      : is(word, "node") ? RANK_BY_NODE
                                         : RANK_BY_OBJECT;
    if (policy->rank_by != RANK_BY_OBJECT || policy_parse_level(word, &policy->rank_level))
        word = take_qualifier(&rest);
    bool known = !rest && (!word || is(word, "span") || is(word, "fill"));
    if (word && policy->rank_by == RANK_BY_OBJECT)
        policy->rank_by = is(word, "span") ? RANK_BY_SPAN : RANK_BY_FILL;
    free(copy);
    if (!known)
        return cause_set(cause, -EINVAL,
                         "--rank-by takes slot, node, span, fill or one of " OBJECTS
                         " with perhaps :span or :fill, not '%s'",
                         text);
    return 0;
}

static bool parse_bind_qualifier(struct policy *policy, const char *word)
{
    if (is(word, "overload-allowed") || is(word, "overload"))
        policy->overload = OVERLOAD_FREELY;
    else if (is(word, "no-overload"))
        policy->overload = OVERLOAD_NEVER;
    else if (is(word, "ordered"))
        policy->bind = BIND_TO_EACH_CPU;
    else if (!is(word, "if-supported")) /* Hydra's core:2 */
        return policy->bind_level <= LEVEL_CORE &&
               text_to_int(word, 1, MAX_CPUS, &policy->cpus_per_rank);
    return true;
}

bool policy_parse_lists(struct policy *policy, const char *text)
{
    char *copy = alloc_format("%s", text), *rest = copy;
    int first, last;
    bool well_formed = true;
    while (rest && well_formed)
        well_formed = cpu_choice_parse_range(strsep(&rest, ",+"), &first, &last);
    free(copy);
    policy->bind = BIND_TO_LISTS;
    replace(&policy->cpu_lists, text);
    return well_formed;
}

int policy_parse_bind(struct policy *policy, const char *text, struct cause *cause)
{
    if (strncasecmp(text, "user:", strlen("user:")) == 0 &&
        policy_parse_lists(policy, text + strlen("user:")))
        return 0;
    char *copy = alloc_format("%s", text), *rest = copy;
    const char *word = take_qualifier(&rest);
    policy->bind = is(word, "none") ? BIND_NONE : BIND_TO_LEVEL;
    policy->bind_level = LEVEL_HOST;
    bool known =
        is(word, "none") || is(word, "cpu-list") || policy_parse_level(word, &policy->bind_level);
    while (known && (word = take_qualifier(&rest)))
        known = parse_bind_qualifier(policy, word);
    free(copy);
    if (!known)
        return cause_set(
            cause, -EINVAL,
            "--bind-to takes none, " OBJECTS " or cpu-list, with perhaps :ordered, "
            ":overload-allowed or :no-overload, or each rank's CPUs as in user:0+2,4-7, not '%s'",
            text);
    return 0;
}

/* Moves a string out of a field. */
static char *move_text(char **field)
{
    char *text = *field;
    *field = NULL;
    return text;
}

void policy_apply_defaults(struct policy *stated, struct policy *defaults)
{
    if (stated->bind == BIND_UNSTATED && !stated->file && !stated->cpus_per_rank) {
        stated->bind = defaults->bind;
        stated->bind_level = defaults->bind_level;
        stated->overload = defaults->overload;
        stated->cpu_lists = move_text(&defaults->cpu_lists);
    }
    if (!stated->map_stated && !stated->per_host && !stated->ppn && !stated->file) {
        stated->map_stated = defaults->map_stated;
        stated->hosts_by = defaults->hosts_by;
        stated->map_level = defaults->map_level;
        stated->per_host = defaults->per_host;
        stated->per_object = defaults->per_object;
        stated->file = move_text(&defaults->file);
    }
    if (stated->rank_by == RANK_AS_MAPPED) {
        stated->rank_by = defaults->rank_by;
        stated->rank_level = defaults->rank_level;
    }
    if (stated->oversubscribe == OVERSUBSCRIBE_WARNS)
        stated->oversubscribe = defaults->oversubscribe;
    if (!stated->cpus_per_rank)
        stated->cpus_per_rank = defaults->cpus_per_rank;
    if (!stated->cpu_set)
        stated->cpu_set = move_text(&defaults->cpu_set);
    stated->skips_local |= defaults->skips_local;
    stated->counts_hwthreads |= defaults->counts_hwthreads;
    free(defaults->file);
    free(defaults->cpu_set);
    free(defaults->cpu_lists);
}
