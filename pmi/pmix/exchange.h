/* exchange.h - the callbacks of server_module.h by which ranks meet and get each other's data.
 *
 * The ranks may be of any of mpirun's jobs. A server has clients of only one job, and to it all
 * ranks of another job are remote, even those on its host. Their data comes by direct modex. */
#pragma once

#include "pmi/pmix/openpmix.h"

pmix_status_t exchange_fence(const pmix_proc_t members[], size_t count, const pmix_info_t infos[],
                             size_t info_count, char *data, size_t length, pmix_modex_cbfunc_t done,
                             void *context);
pmix_status_t exchange_connect(const pmix_proc_t members[], size_t count, const pmix_info_t infos[],
                               size_t info_count, pmix_op_cbfunc_t done, void *context);
pmix_status_t exchange_disconnect(const pmix_proc_t members[], size_t count,
                                  const pmix_info_t infos[], size_t info_count,
                                  pmix_op_cbfunc_t done, void *context);
/* Constructs or destructs a group. Each new group gets a context id, whether or not it asks. */
pmix_status_t exchange_group(pmix_group_operation_t operation, char name[],
                             const pmix_proc_t members[], size_t count, const pmix_info_t infos[],
                             size_t info_count, pmix_info_cbfunc_t done, void *context);
/* Direct modex. */
pmix_status_t exchange_fetch(const pmix_proc_t *owner, const pmix_info_t infos[], size_t count,
                             pmix_modex_cbfunc_t done, void *context);
