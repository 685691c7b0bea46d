/* pods.h - finds the hosts of --pods, by watching the matching pods until enough are ready.
 *
 * How many are enough may depend on how many slots each has. An agent is then started in one pod,
 * the sample, to count its CPUs, and the other pods are taken to be alike. */
#pragma once

#include "launcher/head/backend/backend.h"

/* Starts to look, and keeps the backend's `awaited` up to date. It adds the pods to the job's hosts
 * in natural order and reports BACKEND_FOUND_HOSTS, or reports BACKEND_FAILED. For a restart it
 * only watches, and pods_list gives the hosts. */
struct pods *pods_create(struct backend *backend);
/* As backend_ops.list_hosts. */
int pods_list(const struct pods *pods, struct hosts *out);
/* Stops looking, if it still is. Accepts NULL. */
void pods_destroy(struct pods *pods);
