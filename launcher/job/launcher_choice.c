#include "launcher/job/launcher_choice.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/settings.h"

int launcher_choice_set(struct job *job, const char *name, const char *source, struct cause *cause)
{
    static const char *const names[] = { [LAUNCHER_SSH] = "ssh rsh",
                                         [LAUNCHER_SLURM] = "slurm",
                                         [LAUNCHER_KUBECTL] = "kubectl",
                                         [LAUNCHER_FORK] = "fork isolated" };
    for (job->launcher = LAUNCHER_SSH; job->launcher < COUNT_OF(names); job->launcher++) {
        if (!text_has_word(names[job->launcher], name))
            continue;
        job->kubernetes.is_used |= job->launcher == LAUNCHER_KUBECTL;
        /* This is only a default, so that -launcher-exec wins whichever comes first. */
        return strcmp(name, "rsh") == 0
                   ? setting_export(setting_name(SETTING_RSH_AGENT), name, false)
                   : 0;
    }
    return cause_set(cause, -EINVAL,
                     "%s takes ssh, rsh, slurm, kubectl or fork (-launcher-exec names any other "
                     "command, such as blaunch), not '%s'",
                     source, name);
}

/* Slurm sets Hydra's variables to slurm and to an argument for srun in every job, and sites set
 * them to their schedulers' launchers. So those values ask for nothing, and must not reach ssh. */
static const char *hydra_launcher(const struct job *job)
{
    const char *name = setting_text(SETTING_HYDRA_LAUNCHER);
    const char *intels = getenv("I_MPI_HYDRA_BOOTSTRAP");
    if (strcmp(setting_text(SETTING_RSH_ARGS), "--external-launcher") == 0)
        setting_ignore_whole_variables(SETTING_RSH_ARGS);
    if (strcmp(name, "slurm") == 0 && intels && *intels)
        name = intels;
    if (!*name || text_has_word("ssh rsh fork kubectl", name))
        return name;
    setting_ignore_whole_variables(SETTING_HYDRA_LAUNCHER);
    setting_ignore_whole_variables(SETTING_RSH_AGENT);
    setting_ignore_whole_variables(SETTING_RSH_ARGS);
    const char *stated = setting_text(SETTING_HYDRA_LAUNCHER);
    if (!*stated && strcmp(name, "slurm") != 0 && !job->launcher && !job->quiet)
        message("warning: Hydra's variables name the launcher '%s', which is not used; choose one "
                "with --launcher",
                name);
    return stated;
}

int launcher_choice_from_settings(struct job *job, struct cause *cause)
{
    const char *name = hydra_launcher(job), *plm = setting_text(SETTING_PLM);
    bool by_ssh = text_list_allows(plm, "rsh ssh"),
         by_srun = text_list_allows(plm, "slurm") && !setting_is_on(SETTING_FORCE_SSH);
    if (job->launcher || (!*name && by_ssh && by_srun))
        return 0;
    if (*name && by_ssh)
        return launcher_choice_set(job, name, "the setting hydra_launcher", cause);
    /* What a list leaves, beside ssh, is srun in Slurm and otherwise only this machine. */
    name = by_srun && (*plm != '^' || getenv("SLURM_JOB_ID")) ? "slurm"
           : *plm == '^'                                      ? "fork"
                                                              : plm;
    return launcher_choice_set(job, by_ssh ? "ssh" : name, "the setting plm", cause);
}
