/* failure.h - what a collective does about an error, and about ranks whose calls do not match.
 *
 * After an error such as a truncation it goes on, since other ranks would wait for this one. But
 * its messages then carry SIGNATURE_FAILED, so whoever gets data through this rank fails too.
 *
 * A message with another call's signature (signature.h) shows a mismatch. The other ranks' messages
 * may then never come, and ours may never be received, so the collective gives up: it cancels what
 * it is waiting for, and runs its remaining rounds without waiting. In place of each send it sends
 * an empty message that reports the mismatch, and in place of each receive it leaves one that
 * discards a message. So the ranks that depend on this one learn of the mistake, and none is left
 * waiting to send to it.
 *
 * A round's messages are checked when it is complete. If it never is, a long wait finds the message
 * that shows why, among those that the round has received, in the unexpected queue, or on the
 * host's outboxes (publish.h). A call that uses the outboxes reports a mismatch to all its ranks
 * there. */
#pragma once

#include "mpi/coll/coll.h"

/* Records an error whose cause this thread has just described, unless there is an earlier one. */
void failure_record(struct coll *c, int error) COLD;
/* Records the errors of a complete round, and stands in for what it cancelled. */
void failure_check_round(struct coll *c) COLD;
/* These stand in for a send and a receive of a collective that has given up. The send's envelope
 * has the signature to send. */
void failure_send_notice(struct coll *c, int peer, struct envelope envelope) COLD;
void failure_discard_message(struct coll *c, struct envelope wanted) COLD;
/* An engine's check_collectives. */
bool failure_check_active(struct engine *engine) COLD;
/* Fails, once, if a message is left over from a collective that this rank has finished. That is how
 * a rank that only sent, such as one of two roots, learns of a mismatch. It does so only where
 * errors are fatal, since a program that handles them would blame a call that is correct. */
int failure_check_leftover(struct comm *comm) NOINLINE;
