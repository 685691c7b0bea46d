/* names.h - the names that ranks publish for one another. They last as long as the job.
 * Each function takes the request of the same name, and answers it in time. */
#pragma once

#include "launcher/control/rpc.h"

void names_publish(struct rpc *caller, uint32_t call_id, struct wire_reader *body);
void names_look_up(struct rpc *caller, uint32_t call_id, struct wire_reader *body);
void names_unpublish(struct rpc *caller, uint32_t call_id, struct wire_reader *body);
void names_close(void);
