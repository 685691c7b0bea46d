/* rpc_server.h - serves the agents' requests (pmi/request.h), and lets each agent go once no other
 * can need it. */
#pragma once

#include "launcher/head/backend/agent_link.h"
#include "launcher/plan/placement.h"

/* `links` has an entry for each of the job's hosts. */
void exchange_open(const struct job *job, const struct placement *placement, struct link *links);
/* Takes a FRAME_PIECE, FRAME_CALL or FRAME_ANSWER. */
void exchange_receive(int host, enum frame_type type, struct wire_reader *body);
/* The host's ranks are gone. If it `holds_data`, its link is kept until every host is done. */
void exchange_host_done(int host, bool holds_data);
void exchange_close(void);
