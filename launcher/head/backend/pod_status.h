/* pod_status.h - asks Kubernetes what became of a pod that was lost, since kubectl exec does not
 * say.
 */
#pragma once

#include "launcher/head/report/outcome.h"

/* Only the first is asked about. What has happened to it since `well_at` becomes a remark.
 * `container` may be NULL. */
void pod_status_begin(const char *pod, const char *container, time_t well_at,
                      struct outcome *outcome);
bool pod_status_is_under_way(void);
