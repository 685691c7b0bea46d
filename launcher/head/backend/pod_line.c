#include "launcher/head/backend/pod_line.h"

#include <ctype.h>
#include <string.h>

#include "common/text.h"
#include "launcher/head/backend/pod_query.h"

/* Prints " NAME STATE LIMITS WHY". $s is the status of the container that the pod waits for. On a
 * dead node the containers stay ready, and only the pod's condition changes. The verb %#q puts a
 * message in backquotes, or escapes it if it has several lines. If --container is
 * none of the ordinary containers, `kubectl exec` is left to judge it. */
/* clang-format off */
#define LINE POD_QUERY_CONTAINER \
    "{{$state := `pending`}}{{$why := .status.phase}}{{$s := 0}}{{$kind := `container`}}" \
    "{{range .status.containerStatuses}}{{if eq .name $c.name}}{{$s = .}}" \
      "{{if .ready}}{{$state = `ready`}}{{else if .state.running}}{{$state = `running`}}{{end}}" \
    "{{end}}{{end}}" \
    "{{range .status.initContainerStatuses}}" \
      "{{if and (eq $state `pending`) (eq $kind `container`) (not .ready)}}" \
      "{{$s = .}}{{$kind = `init container`}}{{end}}{{end}}" \
    "{{with $s}}{{range .state}}" \
      "{{$why = print $kind ` ` $s.name `: ` (or .reason `running, but not ready`)}}" \
      "{{with .exitCode}}{{$why = print $why `, status ` .}}{{end}}" \
      "{{with .message}}{{$why = printf `%s: %#.200q` $why .}}{{end}}{{end}}{{end}}" \
    "{{range .status.conditions}}{{if and (eq .type `PodScheduled`) .message}}" \
      "{{$why = printf `%v: %#.200q` .reason .message}}" \
      "{{else if and (eq .type `Ready`) (eq .status `False`) (eq $state `ready`) (not .message)}}" \
      "{{$state = `pending`}}{{$why = `its node is not ready`}}{{end}}{{end}}" \
    "{{if and $container (ne $container $c.name) (eq (print .status.phase) `Running`)}}" \
      "{{$state = `ready`}}{{end}}" \
    "{{if eq (print .status.phase) `Succeeded` `Failed`}}{{$state = `ended`}}{{end}}" \
    "{{if or .metadata.deletionTimestamp (eq (print .status.reason) `Evicted`)}}" \
      "{{$state = `terminating`}}{{end}}" \
    " {{.metadata.name}} {{$state}} {{range $key, $_ := $c.resources.limits}}{{$key}},{{end}} {{$why}}\n"
/* clang-format on */

const char pod_line_list_template[] = "{{range .items}}ADDED" LINE "{{end}}";
/* The object of an ERROR event is no pod. */
const char pod_line_watch_template[] =
    "{{.type}}{{with .object}}{{if .spec}}" LINE "{{end}}{{end}}";

bool pod_line_parse(char *text, struct pod_line *out)
{
    static const char *const states[] = { "ended", "terminating", "pending", "running", "ready" };
    const char *event = strsep(&text, " "), *name = strsep(&text, " ");
    const char *state = strsep(&text, " "), *limits = strsep(&text, " ");
    if (!text || !isalnum((unsigned char)*name) || strlen(name) >= sizeof out->name)
        return false;
    *out = (struct pod_line){ .has_cpu_limit = text_has_word(limits, "cpu"),
                              .has_gpus = strstr(limits, "gpu") || strstr(limits, "/mig-") };
    memcpy(out->name, name, strlen(name) + 1);
    for (size_t length = 0; *text && length + 1 < sizeof out->why; text++)
        if (*text != '`' && !iscntrl((unsigned char)*text))
            out->why[length++] = *text;
    while (strcmp(state, states[out->state]) != 0)
        if (++out->state == POD_STATES)
            return false;
    /* A pod that merely loses its label is DELETED too. */
    if (strcmp(event, "DELETED") == 0 && out->state != POD_TERMINATING)
        out->state = POD_ENDED;
    return true;
}
