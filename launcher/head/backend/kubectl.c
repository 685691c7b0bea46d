/* kubectl.c - the backend for Kubernetes: a host is a pod, and `kubectl exec` starts its agent.
 * pods.c finds the pods of --pods, pod_watch.c tells of one that is being deleted, and pod_status.c
 * asks what became of one that was lost. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/head/backend/backend.h"
#include "launcher/head/backend/pod_status.h"
#include "launcher/head/backend/pod_watch.h"
#include "launcher/head/backend/pods.h"

/* Each is zero until it is needed. */
struct kubectl {
    struct pod_watch watch;
    struct pods *pods;
    struct pod_status *pod_status;
};

static const struct diagnosis diagnoses[] = {
    { "command terminated with exit code*", VERDICT_TRAILER, NULL },
    { "See 'kubectl*", VERDICT_TRAILER, NULL },
    { "*forbidden: User * cannot *", VERDICT_FORBIDDEN,
      "RBAC refuses it; mpirun needs get and list on pods, and create on pods/exec" },
    { "*admission* denied *request*", VERDICT_FATAL, "an admission policy denies it" },
    { "*(Forbidden)*", VERDICT_FATAL, NULL },
    { "*server localhost:8080 was refused*", VERDICT_FATAL, "kubectl has no configuration" },
    { "Unable to connect to the server: *x509*", VERDICT_FATAL, NULL },
    { "Unable to connect to the server: getting credentials*", VERDICT_FATAL, NULL },
    { "*exec failed*no such file or directory*", VERDICT_NO_AGENT, NULL },
    { "*executable file*not found*", VERDICT_NO_AGENT, NULL },
    { "*(NotFound): pods *", VERDICT_RETRY, "no such pod" },
    { "*cannot exec into a container in a completed pod*", VERDICT_RETRY, "pod has ended" },
    { "*does not have a host assigned*", VERDICT_RETRY, "pod is not scheduled" },
    { "*unable to upgrade connection: * not *", VERDICT_RETRY, "container is not running" },
    { "*container is in CONTAINER_* state*", VERDICT_RETRY, "container is not running" },
    { "*error dialing backend*", VERDICT_RETRY, "kubelet does not answer" },
    { "*error sending request*", VERDICT_RETRY, "kubelet does not answer" },
    { "The connection to the server * was refused*", VERDICT_RETRY, "API server does not answer" },
    { "Unable to connect to the server: *", VERDICT_RETRY, "API server does not answer" },
    { "*(TooManyRequests)*", VERDICT_RETRY, "API server is busy" },
    { "*(ServiceUnavailable)*", VERDICT_RETRY, "API server is unavailable" },
    { "Error from server (*Timeout)*", VERDICT_RETRY, "API server has timed out" },
    { "Error from server (InternalError)*", VERDICT_RETRY, "API server has failed" },
    { "Error from server: etcdserver: *", VERDICT_RETRY, "API server has failed" },
    { "*kubectl exited with status 0", VERDICT_RETRY, "stream has ended" },
    { "*websocket: close 1006*", VERDICT_RETRY, "stream has ended" },
    { "error: *EOF", VERDICT_RETRY, "stream has ended" },
    { 0 },
};

static bool is_chosen(const struct job *job)
{
    return job->kubernetes.is_used;
}

static int open_kubectl(struct backend *backend, struct cause *cause)
{
    backend->state = alloc_zeroed(1, sizeof(struct kubectl));
    if (!strings_add_quoted(&backend->program, setting_text(SETTING_KUBECTL)) ||
        !backend->program.count)
        return cause_set(cause, -EINVAL, "the setting %s is not a command",
                         setting_name(SETTING_KUBECTL));
    strings_add_all(&backend->arguments, &backend->job->kubernetes.options);
    backend->name = backend->program.items[0];
    backend->carries_channel = true;
    backend->takes_any_path = true; /* No shell reads the words. */
    return 0;
}

static void close_kubectl(struct backend *backend)
{
    struct kubectl *kubectl = backend->state;
    pod_watch_stop(&kubectl->watch);
    pods_destroy(kubectl->pods);
    pod_status_destroy(kubectl->pod_status);
    free(kubectl);
}

static void find_hosts(struct backend *backend)
{
    struct kubectl *kubectl = backend->state;
    kubectl->pods = pods_create(backend);
}

static int list_hosts(struct backend *backend, struct hosts *out)
{
    const struct kubectl *kubectl = backend->state;
    if (!kubectl->pods)
        find_hosts(backend);
    return pods_list(kubectl->pods, out);
}

static void on_pod(struct pod_watch *watch, const struct pod_line *pod)
{
    const struct backend *backend = watch->query.backend;
    const struct host *host = hosts_find(&backend->job->hosts, pod->name);
    if (host && pod->state == POD_TERMINATING)
        backend->on_event(backend->owner, BACKEND_PREEMPTED, host, "its pod is being deleted");
}

/* The watch starts after a second, so that it takes no CPU from ranks that are starting. */
static void watch_hosts(struct backend *backend)
{
    struct kubectl *kubectl = backend->state;
    kubectl->watch = (struct pod_watch){ on_pod, .longest_pause = 5 };
    pod_watch_start(&kubectl->watch, backend, 1);
}

static void command(const struct backend *backend, const struct host *host, bool is_fresh,
                    struct strings *out)
{
    strings_add_all(out, &backend->program);
    strings_add_words(out, "exec -i", " ");
    strings_add_all(out, &backend->arguments);
    const char *container = backend->job->kubernetes.container;
    const char *words[] = { "-c", container, host->name, "--" };
    for (size_t i = container ? 0 : 2; i < COUNT_OF(words); i++)
        strings_add(out, words[i]);
}

/* kubectl says "Defaulted container" when it has chosen one of several. */
static const char *hint_at_missing_agent(const struct command *command)
{
    const struct buffer *errors = &command->stderr_tail;
    bool had_choice =
        memmem(buffer_bytes(errors), buffer_length(errors), "Default", strlen("Default"));
    return had_choice ? "; is another --container meant?" : "";
}

/* If kubectl said nothing, the line gives its exit status. That tells nothing, since it can be 0
 * after a broken stream. */
static const char *explain_loss(const struct backend *backend, const char *last_line)
{
    return text_starts_with(last_line, backend->name) ? "kubectl's stream has ended" : last_line;
}

/* Only the first lost pod is asked about, since that is the one that the report names. */
static void investigate_loss(struct backend *backend, const struct host *host, time_t well_at)
{
    struct kubectl *kubectl = backend->state;
    if (!kubectl->pod_status)
        kubectl->pod_status = pod_status_create(backend, host, well_at);
}

const struct backend_ops kubectl_backend = {
    .is_chosen = is_chosen,
    .open = open_kubectl,
    .close = close_kubectl,
    .find_hosts = find_hosts,
    .list_hosts = list_hosts,
    .command = command,
    .agent_outlives_command = true,
    /* Each kubectl takes a tenth of a second of CPU to start, and the API server limits clients. */
    .max_starting = 16,
    .watch_hosts = watch_hosts,
    .diagnoses = diagnoses,
    .hint_at_missing_agent = hint_at_missing_agent,
    .explain_loss = explain_loss,
    .investigate_loss = investigate_loss,
};
