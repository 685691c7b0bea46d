/* finalize_query.h - lets a rank that has waited long learn whether its peer is in MPI_Finalize. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Asks a peer, once for each number, which must rise. Returns true once it is known to be leaving.
 * The answer follows the peer's last message, and its replies to all that went before the question.
 */
bool finalize_query_ask(int rank, uint32_t question);
void finalize_query_on_question(int rank, uint32_t question);
/* This rank will start no more sends or receives. */
void finalize_query_begin(void);
void finalize_query_reset(void);
