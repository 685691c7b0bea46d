#include "launcher/control/variable_group.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"

#define PATTERNS(...) ((const char *const[]){ __VA_ARGS__, NULL })

enum { SHORTEST_TOKEN = 20 }; /* A name that is as long in a URL is hardly a user's. */

/* clang-format off */
static const struct {
    const char *const *patterns, *const *exceptions;
} groups[] = {
    [VARIABLES_SETTINGS] = {
        PATTERNS("MUSTER_*", "OMPI_MCA_*", "PMIX_MCA_*", "MPIR_CVAR_*", "I_MPI_*") },
    [VARIABLES_SEARCH_PATHS] = { PATTERNS("PATH", "LD_LIBRARY_PATH") },
    [VARIABLES_CREDENTIALS] = {
        PATTERNS("*TOKEN", "*TOKEN_*", "*SECRET", "*SECRET[_SK]*", "*PASSW*", "*PASSPHRASE*",
                 "*_PASS", "*_PWD", "*_PSW", "SSHPASS", "*CREDENTIAL*", "*_CREDS", "*_KEY",
                 "*_KEY_*", "*APIKEY*", "*API_KEYS", "*ACCESSKEY*", "*ACCESS_KEY*", "*_SAS",
                 "*PRIVATEKEY*", "*_AUTH",
                 "*_AUTH_CONFIG", "*AUTHORIZATION*", "*JWT*", "*_PAT", "*COOKIE", "*WEBHOOK*",
                 "*CONNECTION_STRING", "SENTRY_DSN", "OTEL_*_HEADERS", "BW_SESSION", "OP_SESSION_*",
                 "AWS_ROLE_ARN", "IDENTITY_HEADER"),
        /* The keys of fabrics and of data, and the tokens of language models, are no secrets. */
        PATTERNS("FI_*", "UCX_*", "NCCL_*", "PSM[23]_*", "MPICH_*", "MV2_*", "GPG_KEY",
                 "*PUBLIC_KEY", "*CACHE_KEY", "*SORT_KEY", "*PARTITION_KEY", "GIT_CONFIG_KEY_*",
                 "*HOST_KEY_CHECKING", "STARSHIP_SESSION_KEY", "*_DISABLE_*", "NUM_*", "*MAX_TOKEN*",
                 "*_PER_TOKEN", "BOS_TOKEN*", "EOS_TOKEN*", "PAD_TOKEN*", "*TOKEN_LIMIT",
                 "*TOKEN_LEN*", "*TOKEN_COUNT", "*TOKEN_BUDGET") },
    [VARIABLES_IDENTITY] = {
        PATTERNS("RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "ROLE_RANK", "PET_NODE_RANK",
                 "POD_IP", "POD_IPS", "POD_NAME", "POD_UID", "POD_INDEX", "NODE_NAME", "NODE_IP",
                 "HOST_IP", "*_POD_IP", "*_POD_NAME", "*_POD_UID", "MY_NODE_NAME", "MY_HOST_IP",
                 "K8S_NODE_NAME", "VLLM_HOST_IP", "JOB_COMPLETION_INDEX", "SM_CURRENT_HOST",
                 "AWS_BATCH_JOB_NODE_INDEX", "BATCH_TASK_INDEX", "AZ_BATCH_NODE_ID",
                 "TPU_WORKER_ID", "ECS_CONTAINER_METADATA_*"),
        PATTERNS("MASTER_*", "HEAD_*", "LAUNCHER_*", "LEADER_*") },
    [VARIABLES_SESSION] = {
        PATTERNS("HOST", "HOSTNAME", "DISPLAY", "XAUTHORITY", "KRB5CCNAME", "SSH_*", "SUDO_*",
                 "GPG_AGENT_INFO", "XDG_RUNTIME_DIR", "XDG_SESSION_*", "DBUS_*", "TMUX*",
                 "BASH_FUNC_*",
                 /* Horovod and the MPI Operator keep these from their workers. */
                 "_HOROVOD_SECRET_KEY", "K_MPI_JOB_ROLE") },
    [VARIABLES_NODE] = {
        PATTERNS("*_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "GPU_DEVICE_ORDINAL", "TMPDIR",
                 "SLURMD_*", "SLURM_*_ON_NODE", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS",
                 "SLURM_TOPOLOGY_*", "SGE_BINDING", "SGE_HGR_*", "SGE_JOB_SPOOL_DIR") },
    [VARIABLES_PROVIDED] = {
        PATTERNS("HOME", "USER", "LOGNAME", "SHELL", "MAIL", "PWD", "OLDPWD", "SHLVL", "_",
                 "SLURM_*", "PBS_*", "LSB_*", "FLUX_*"),
        /* ssh reaches these schedulers' hosts, so only mpirun can tell the ranks of their job. */
        PATTERNS("PBS_JOBID", "PBS_JOBNAME", "PBS_ARRAY*", "PBS_O_*", "PBS_QUEUE", "LSB_JOBID",
                 "LSB_JOBNAME", "LSB_JOBINDEX*", "LSB_QUEUE") },
    [VARIABLES_SLURM_JOB] = {
        PATTERNS("SLURM_JOB_*", "SLURM_JOBID", "SLURM_ARRAY_*", "SLURM_SUBMIT_*", "SLURM_NNODES",
                 "SLURM_NODELIST", "SLURM_CLUSTER_NAME", "SLURM_RESTART_COUNT", "SLURM_GPUS",
                 "SLURM_CPUS_PER_*", "SLURM_GPUS_PER_*", "SLURM_MEM_PER_*", "SLURM_TRES_PER_TASK"),
        PATTERNS("SLURM_JOB_GPUS", "SLURM_JOB_[UG]ID", "SLURM_JOB_USER") },
    [VARIABLES_TASK] = {
        PATTERNS("PMI_*", "PMIX_*", "OMPI_COMM_WORLD_*", "MPI_LOCALNRANKS", "MPI_LOCALRANKID",
                 "HYDI_*", "MV2_COMM_WORLD_*", "JSM_NAMESPACE_*", "FLUX_TASK_*", "LSF_PM_TASKID",
                 /* Lightning takes SLURM_NTASKS to mean that srun has started the process. */
                 "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS", "SLURM_NTASKS*",
                 "SLURM_NPROCS", "SLURM_TASK*", "SLURM_STEP*", "SLURM_DIST*", "SLURM_CPU_BIND*",
                 "SLURM_MEM_BIND*", "SLURM_MPI_TYPE", "SLURM_PMI*", "SLURM_SRUN_COMM_*",
                 "SLURM_LAUNCH_NODE_IPADDR", "SLURM_PTY_*", "SLURM_LABELIO",
                 "SLURM_UNBUFFEREDIO", "SLURM_EXPORT_ENV"),
        /* These say where PMIx is installed, how it is tuned, and which GPUs the node may use. */
        PATTERNS("PMIX_*PREFIX", "PMIX_*BINDIR", "PMIX_*LIBDIR", "PMIX_LIBEXECDIR", "PMIX_*DATADIR",
                 "PMIX_DATAROOTDIR", "PMIX_SYSCONFDIR", "PMIX_*STATEDIR", "PMIX_*INCLUDEDIR",
                 "PMIX_INFODIR", "PMIX_MANDIR", "PMIX_DESTDIR", "PMIX_MCA_*", "SLURM_STEP_GPUS") },
    [VARIABLES_TORCH_TASK] = {
        PATTERNS("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK",
                 "GROUP_WORLD_SIZE", "NODE_RANK", "ROLE_NAME", "ROLE_RANK", "ROLE_WORLD_SIZE",
                 "TORCHELASTIC_*") },
    [VARIABLES_MPI_ADVICE] = {
        /* An agent sets the first three. Open MPI 4's mpirun sets the rest, and so does its
         * MPI_Init in a program that started without one. */
        PATTERNS("OMPI_MCA_mpi_oversubscribe", "OMPI_MCA_orte_bound_at_launch",
                 "OMPI_MCA_pmix_server_uri", "OMPI_MCA_ess",
                 "OMPI_MCA_ess_base_jobid", "OMPI_MCA_ess_base_vpid", "OMPI_MCA_pmix",
                 "OMPI_MCA_orte_ess_*", "OMPI_MCA_orte_launch", "OMPI_MCA_orte_local_daemon_uri",
                 "OMPI_MCA_orte_*_session_dir", "OMPI_APP_CTX_NUM_PROCS", "OMPI_FIRST_RANKS",
                 "OMPI_NUM_APP_CTX", "ORTE_SCHIZO_DETECTION", "OMPI_PARENT_PORT") },
    [VARIABLES_SRUN_OPTIONS] = {
        PATTERNS("SLURM_NTASKS*", "SLURM_NPROCS", "SLURM_*_PER_TASK", "SRUN_*_PER_TASK",
                 "SLURM_CPUS_PER_GPU", "SLURM_GPUS", "SLURM_GPUS_PER_SOCKET", "SLURM_*_BIND*",
                 "SLURM_HINT", "SLURM_DIST*", "SLURM_HOSTFILE", "SLURM_ARBITRARY_NODELIST",
                 "SLURM_EXACT", "SLURM_EXCLUSIVE", "SLURM_STD*MODE", "SLURM_LABELIO",
                 "SLURM_UNBUFFEREDIO", "SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV", "SRUN_INPUT",
                 "SRUN_OUTPUT", "SRUN_ERROR") },
    [VARIABLES_FOR_AGENTS] = {
        PATTERNS("PATH", "LD_LIBRARY_PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR",
                 "APPTAINER_*", "SINGULARITY_*", "ENROOT_*") },
};
/* clang-format on */

static bool matches(const char *const *patterns, const char *name)
{
    /* Each rank tries every variable on many patterns, and one letter rules out most. */
    for (const char *pattern; patterns && (pattern = *patterns); patterns++)
        if ((*pattern == '*' ? strchr(name, pattern[1]) != NULL : *pattern == *name) &&
            fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

/* Finds a private key, a connection string's password, SCHEME://USER:PASSWORD@HOST or
 * SCHEME://TOKEN@HOST. */
static bool holds_secret(const char *value)
{
    for (const char *url = value; (url = strstr(url, "://"));) {
        url += strlen("://");
        const char *at = memrchr(url, '@', strcspn(url, "/ \t\n"));
        if (at && (memchr(url, ':', (size_t)(at - url)) || at - url >= SHORTEST_TOKEN))
            return true;
    }
    return strstr(value, "PRIVATE KEY-----") || strcasestr(value, "password=") ||
           strstr(value, "AccountKey=") || strstr(value, "AccessKey=");
}

bool variable_group_has(enum variable_group group, const char *assignment)
{
    size_t length = strcspn(assignment, "=");
    bool is_credential = group == VARIABLES_CREDENTIALS;
    char *name = memcpy(alloc_zeroed(length + 1, 1), assignment, length);
    for (char *letter = name; is_credential && *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    bool has = matches(groups[group].patterns, name) && !matches(groups[group].exceptions, name);
    free(name);
    return has || (is_credential && holds_secret(assignment + length));
}
