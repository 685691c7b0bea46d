/* rpc_server.h - serves the agents' requests (pmi/request.h), and lets each agent go once no other
 * can need it. */
#pragma once

#include "launcher/head/backend/agent_link.h"
#include "launcher/plan/placement.h"

/* `links` has an entry for each of the job's hosts. */
void rpc_server_open(const struct job *job, const struct placement *placement,
                     struct agent_link *links);
/* Takes a CONTROL_PIECE, CONTROL_CALL or CONTROL_ANSWER. */
void rpc_server_receive(int host, enum control_type type, struct wire_reader *body);
/* The host's ranks are gone. If it `holds_data`, its link is kept until every host is done. */
void rpc_server_host_done(int host, bool holds_data);
void rpc_server_close(void);
