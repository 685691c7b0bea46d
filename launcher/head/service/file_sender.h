/* file_sender.h - sends each host that has ranks the files that it needs before the launch: those
 * that the user preloads, and the libraries of Muster's that the job may use and the host lacks.
 * A host is sent one piece at a time, so the head's memory does not grow with the files. */
#pragma once

#include "launcher/head/backend/agent_link.h"
#include "launcher/head/service/preload.h"
#include "launcher/plan/placement.h"

struct file_sender;

/* Gets the sentence for the user, if a file cannot be read. */
typedef void file_sender_on_failure(void *owner, const char *text);

/* Starts to send. `links` has an entry for each of the job's hosts. */
struct file_sender *file_sender_create(const struct job *job, const struct placement *placement,
                                       const struct preload *preload, bool swaps_library,
                                       struct agent_link *links, file_sender_on_failure *on_failure,
                                       void *owner);
/* The links must have ended. It accepts NULL. */
void file_sender_destroy(struct file_sender *sender);

/* How many hosts are to answer with CONTROL_FILES_STORED. */
int file_sender_awaited(const struct file_sender *sender);
/* Takes that answer. Returns false if it was not expected. */
bool file_sender_take_answer(struct file_sender *sender, int host);
