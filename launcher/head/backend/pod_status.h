/* pod_status.h - asks Kubernetes what became of a lost pod, which `kubectl exec` does not say. */
#pragma once

#include "launcher/head/backend/backend.h"

/* Starts to ask, and keeps the backend's `is_investigating` set until it is done. What has happened
 * to the pod since `well_at` becomes a BACKEND_REMARK or a BACKEND_OUT_OF_MEMORY. Returns NULL if
 * that is not a valid time. */
struct pod_status *pod_status_create(struct backend *backend, const struct host *pod,
                                     time_t well_at);
/* Accepts NULL. */
void pod_status_destroy(struct pod_status *status);
