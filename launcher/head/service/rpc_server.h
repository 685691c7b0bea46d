/* rpc_server.h - serves the agents' requests (pmi/request.h): fences, keys, fetches, names and the
 * job's description. It also releases each agent once no other can need it. */
#pragma once

#include "launcher/head/backend/agent_link.h"
#include "launcher/head/service/fence.h"
#include "launcher/head/service/names.h"
#include "launcher/plan/placement.h"

/* What the servers of all running jobs share. The owner sets the callback, and clears the rest. */
struct rpc_universe {
    /* Takes a REQUEST_SPAWN from one of a job's hosts. `caller` lasts as long as that job's server.
     */
    void (*on_spawn)(struct rpc_universe *universe, const struct job *job, int host,
                     struct rpc *caller, uint32_t call_id, struct wire_reader *body);
    struct names names;
    struct fence_table fences;
    struct list servers;
};

/* `links` has an entry for each of the job's hosts, and must outlast the server. */
struct rpc_server *rpc_server_create(struct rpc_universe *universe, const struct job *job,
                                     const struct placement *placement, struct agent_link *links);
/* Returns the server of the running job with that name, or NULL. */
struct rpc_server *rpc_server_find(const struct rpc_universe *universe, const char *job_name);
/* Accepts NULL. */
void rpc_server_destroy(struct rpc_server *server);

/* Takes a CONTROL_PIECE, CONTROL_CALL or CONTROL_ANSWER. */
void rpc_server_receive(struct rpc_server *server, int host, enum control_type type,
                        struct wire_reader *body);
/* Notes that a host's ranks are gone, and releases its link. If it `holds_data` that others may
 * fetch, the link is kept until every host is done. It may be called again for the same host. */
void rpc_server_host_done(struct rpc_server *server, int host, bool holds_data);
