#include "launcher/job/unsupported.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/job/help.h"

#define OFF "0 f false n no off disable disabled"
#define ON "1 t true y yes on enable enabled"
#define ENDS_JOB "a failing rank always ends the job"

/* clang-format off */
/* Names and values are shell patterns, with spaces between alternatives. */
static const struct {
    const char *names;    /* MCA names in lower case, and whole variables in upper case */
    const char *harmless; /* the values that ask for what Muster does anyway */
    const char *advice;
    enum { WARNS, WARNS_UNLESS_RESTARTS, REFUSED } verdict;
} table[] = {
    { "[op]rte_max_vm_size", "-1", "list the hosts with -H or --hostfile", REFUSED },
    { "I_MPI_HYDRA_HOSTS_GROUP rmaps_resilient_fault_grp_file", "", "list the hosts with -H or --hostfile", REFUSED },
    { "prte_set_default_slots_override", OFF, "use -N", REFUSED },
    { "ras_base_multiplier", "1", "list the hosts with -H or --hostfile", REFUSED },
    { "ras_slurm_enable_*_alloc", OFF, "run mpirun in salloc or sbatch", REFUSED },
    { "rmaps_rank_file_physical", OFF, "use logical numbers, or --bind-to user:LIST", REFUSED },
    { "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST I_MPI_PIN_AFFINITY_LIST", "", "use --cpu-set, or --bind-to user:LIST", REFUSED },
    { "hwloc_*_mem_alloc_policy HYDRA_MEMBIND I_MPI_BIND_NUMA I_MPI_HBW_POLICY", "none", "run the program under numactl", REFUSED },
    { "plm_[rs]sh_pass_libpath", "", "use -x LD_LIBRARY_PATH", REFUSED },
    { "filem_raw_flatten_directory_trees", OFF, "give --preload-files absolute paths", REFUSED },
    { "orte_xterm orte_xml_file", "", "use --output-filename", REFUSED },
    { "orte_xml_output iof_xml_output", OFF, "use --output-filename", REFUSED },
    { "orte_server I_MPI_HYDRA_NAMESERVER", "", "pass the port's name in a file", REFUSED },
    { "rtos runtime_options", "", "give each as an option of its own, such as --timeout", REFUSED },
    { "HYDRA_CONFIG_FILE", "", "use -configfile", REFUSED },
    { "HYDRA_ENV", "all", "use -genvnone or -genvlist", REFUSED },
    { "I_MPI_GTOOL", "", "put the tool before the program, or use --exec-agent", REFUSED },

    { "[op]rte_abort_on_non_zero_status state_base_error_non_zero_exit", ON, ENDS_JOB, WARNS },
    { "orte_enable_recovery state_base_@(recoverable|autorestart)", OFF, "use --max-restarts", WARNS_UNLESS_RESTARTS },
    { "state_base_continuous mpi_ft_enable I_MPI_FAULT_*CONTINUE", OFF, ENDS_JOB, WARNS },
    { "[op]rte_report_child_jobs_separately", OFF, ENDS_JOB, WARNS },
    { "rmaps_@(base|default)_inherit", OFF, "give a spawn the info keys map_by and bind_to", WARNS },
    { "[op]rte_allowed_exit_without_sync", OFF, "call MPI_Finalize", WARNS },
    { "ess_*_forward_signals", "all +(?(SIG)@(TERM|INT|HUP|USR1|USR2|TSTP|CONT)?(,))",
      "TERM, INT, HUP, USR1, USR2 and TSTP are always passed on", WARNS },
    { "odls_base_signal_direct_children_only", OFF, "a signal reaches the rank's process group", WARNS },
    { "I_MPI_JOB_@(ABORT|TIMEOUT)_SIGNAL MPIEXEC_TIMEOUT_SIGNAL", "9 15", "ranks get SIGTERM, and then SIGKILL", WARNS },
    { "opal_set_max_sys_limits prte_set_max_sys_limits", OFF, "run the program under prlimit", WARNS },
    { "ess_base_stream_buffering ompi_stream_buffering", "-1 1 default", "run the program under stdbuf", WARNS },
    { "mca_base_param_file_path_force", "", "give each file's whole path", WARNS },
    { "ras_slurm_use_entire_allocation ras_pbs_smp", OFF, "give -n or -N", WARNS },
    { "I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", OFF, "-ppn and -hosts always apply in an allocation", WARNS },
    { "plm_[rs]sh_chdir", "", "use --wdir", WARNS },
    { "hwloc_*_topo_file rmaps_base_topology", "", "set HWLOC_XMLFILE", WARNS },
    { "I_MPI_PIN_ORDER", "bunch compact scatter", "use --map-by and --bind-to", WARNS },
    { "I_MPI_PIN_CELL", "unit core", "use --map-by and --bind-to", WARNS },
    { "I_MPI_PIN_@(DOMAIN_SIZE|GRAIN|OFFSET|SHIFT)", "", "use I_MPI_PIN_DOMAIN or --bind-to", WARNS },
    { "I_MPI_PIN_RESPECT_CPUSET", ON, "ranks stay on the CPUs that mpirun may use", WARNS },
    { "I_MPI_OFFLOAD_@(CELL*|DEVICE*|DOMAIN*)", "", "use --gpus-per-rank, or choose the GPUs in a wrapper", WARNS },
};
/* clang-format on */

static bool matches(const char *patterns, const char *text, int flags)
{
    for (size_t length; (length = strcspn(patterns, " "));
         patterns += length + !!patterns[length]) {
        char pattern[80];
        ASSERT(length < sizeof pattern);
        *(char *)mempcpy(pattern, patterns, length) = '\0';
        if (fnmatch(pattern, text, FNM_EXTMATCH | flags) == 0)
            return true;
    }
    return false;
}

static int check_variable(const struct job *job, const char *variable, struct cause *cause)
{
    const char *value = strchr(variable, '=');
    bool is_mca =
        text_starts_with(variable, "OMPI_MCA_") || text_starts_with(variable, "PRTE_MCA_");
    if (!value || !*++value ||
        !(is_mca || text_starts_with(variable, "I_MPI_") || text_starts_with(variable, "HYDRA_") ||
          text_starts_with(variable, "MPIEXEC_")))
        return 0;
    if (text_starts_with(variable, "I_MPI_PIN_") && *setting_text(SETTING_PIN) &&
        !setting_is_on(SETTING_PIN))
        return 0;
    variable += is_mca ? strlen("OMPI_MCA_") : 0;
    char *name = alloc_format("%.*s", (int)(value - 1 - variable), variable);
    size_t row = 0;
    while (row < COUNT_OF(table) && !matches(table[row].names, name, 0))
        row++;
    int rc = 0;
    if (row == COUNT_OF(table)) {
        if (is_mca && !job->quiet)
            help_suggest_setting(name);
    } else if (!matches(table[row].harmless, value, FNM_CASEFOLD)) {
        if (table[row].verdict == REFUSED)
            rc = cause_set(cause, -EINVAL, "the setting %s=%.80s is not supported: %s", name, value,
                           table[row].advice);
        else if (!job->quiet && (table[row].verdict == WARNS || !job->max_restarts))
            message("warning: the setting %s=%.80s has no effect: %s", name, value,
                    table[row].advice);
    }
    free(name);
    return rc;
}

/* Intel's launcher also obeys what -genv and -env set. */
static int check_named(const struct job *job, const struct strings *variables, struct cause *cause)
{
    int rc = 0;
    for (size_t i = 0; i < variables->count && rc == 0; i++)
        if (text_starts_with(variables->items[i], "I_MPI_"))
            rc = check_variable(job, variables->items[i], cause);
    return rc;
}

/* Hydra and Intel's launcher take default options from these. */
static void warn_of_option_files(void)
{
    static const char *const names[] = { "/.mpiexec.hydra.conf", "/.mpiexec.conf", "mpiexec.conf" };
    const char *home = getenv("HOME");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *path = alloc_format("%s%s", *names[i] == '/' && home ? home : "", names[i]);
        if (access(path, R_OK) == 0)
            message("warning: %s is not read; put its options on the command line", path);
        free(path);
    }
}

int unsupported_check(const struct job *job, struct cause *cause)
{
    if (!job->quiet && !*setting_text(SETTING_PARAM_FILES))
        warn_of_option_files();
    if (!job->quiet && setting_is_on(SETTING_HYDRA_PPN) && job->hosts.count > 1 &&
        !job->policy.wraps && !job->policy.per_host && !job->policy.map_stated &&
        !text_has_word("all allcores", setting_text(SETTING_HYDRA_PPN)))
        message("warning: I_MPI_PERHOST has no effect without -f or -hosts; use -ppn");
    int rc = check_named(job, &job->variables, cause);
    for (int i = 0; i < job->section_count && rc == 0; i++)
        rc = check_named(job, &job->sections[i].program.variables, cause);
    for (char **variable = environ; *variable && rc == 0; variable++)
        rc = check_variable(job, *variable, cause);
    return rc;
}
