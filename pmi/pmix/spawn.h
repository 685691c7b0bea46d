/* spawn.h - the callback of server_module.h that turns PMIx_Spawn into a REQUEST_SPAWN. */
#pragma once

#include "pmi/pmix/openpmix.h"
#include "pmi/pmix/server.h"

/* `job` is the one that the server serves. `done` gets the name of the new one. */
pmix_status_t spawn_post(const struct openpmix_job *job, const pmix_proc_t *parent,
                         const pmix_info_t infos[], size_t info_count, const pmix_app_t apps[],
                         size_t app_count, pmix_spawn_cbfunc_t done, void *context);
