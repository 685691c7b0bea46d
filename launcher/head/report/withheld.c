#include "launcher/head/report/withheld.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/control/variable_group.h"
#include "launcher/head/service/launch_builder.h"

enum { MAX_NAMES = 8, MAX_NAME_LENGTH = 64 };

static bool is_named(const struct strings *variables, const char *assignment)
{
    for (size_t i = 0; i < variables->count; i++)
        if (strncmp(variables->items[i], assignment, strcspn(assignment, "=") + 1) == 0)
            return true;
    return false;
}

/* `is_elsewhere` says which programs have ranks on hosts that were not sent private variables. */
static bool was_withheld(const struct job *job, const bool *is_elsewhere, const char *assignment)
{
    if (!environment_is_default(assignment, ENVIRONMENT_PRIVATE) ||
        environment_is_default(assignment, ENVIRONMENT_PUBLIC) ||
        is_named(&job->variables, assignment) ||
        (job->torch_env && variable_group_has(VARIABLES_TORCH_TASK, assignment)))
        return false;
    for (int i = 0; i < job->section_count; i++)
        if (is_elsewhere[i] && !job->sections[i].program.skips_defaults &&
            !is_named(&job->sections[i].program.variables, assignment))
            return true;
    return false;
}

void withheld_remark(const struct job *job, const struct placement *placement,
                     struct outcome *outcome)
{
    /* No variable explains a lost host, a missing program or an interrupt. */
    const struct failure *failure = &outcome->failure;
    if (!failure->cause || (failure->rank < 0 && strcmp(failure->cause, "timeout") != 0) ||
        outcome->interrupt)
        return;
    bool *is_elsewhere = alloc_zeroed((size_t)job->section_count, sizeof(bool));
    for (const struct placed_rank *rank = placement->ranks;
         rank < placement->ranks + placement->size; rank++)
        is_elsewhere[rank->section] =
            is_elsewhere[rank->section] ||
            launch_builder_scope(job, job->hosts.items[rank->host]) == ENVIRONMENT_PUBLIC;
    struct buffer names = { 0 };
    int count = 0;
    for (int credentials = 1; credentials >= 0; credentials--) /* They are the likelier cause. */
        for (char **variable = environ; *variable; variable++)
            if (variable_group_has(VARIABLES_CREDENTIALS, *variable) == credentials &&
                was_withheld(job, is_elsewhere, *variable) && count++ < MAX_NAMES)
                buffer_printf(&names, "%s%.*s", count > 1 ? ", " : "",
                              (int)min_size(strcspn(*variable, "=\n\r\033"), MAX_NAME_LENGTH),
                              *variable);
    if (count > MAX_NAMES)
        buffer_printf(&names, " and %d more", count - MAX_NAMES);
    if (count)
        outcome_remark(outcome, "not sent to other hosts: %s; -x NAME sends one, and -genvall all",
                       buffer_bytes(&names));
    buffer_free(&names);
    free(is_elsewhere);
}
