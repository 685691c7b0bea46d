/* rpc_server.h - serves the agents' requests (pmi/request.h): fences, keys, fetches, names and the
 * job's description. It also releases each agent once no other can need it. */
#pragma once

#include "launcher/head/backend/agent_link.h"
#include "launcher/plan/placement.h"

/* `links` has an entry for each of the job's hosts, and must outlast the server. */
struct rpc_server *rpc_server_create(const struct job *job, const struct placement *placement,
                                     struct agent_link *links);
/* Accepts NULL. */
void rpc_server_destroy(struct rpc_server *server);

/* Takes a CONTROL_PIECE, CONTROL_CALL or CONTROL_ANSWER. */
void rpc_server_receive(struct rpc_server *server, int host, enum control_type type,
                        struct wire_reader *body);
/* Notes that a host's ranks are gone, and releases its link. If it `holds_data` that others may
 * fetch, the link is kept until every host is done. It may be called again for the same host. */
void rpc_server_host_done(struct rpc_server *server, int host, bool holds_data);
