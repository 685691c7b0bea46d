/* file_receiver.h - stores the files that the head sends before the launch (control/file_header.h).
 *
 * A program goes into the job's folder (job_folder.h). So does a library of Muster's, but it is
 * deleted at once, and a link to this process's descriptor takes its place. It is therefore gone
 * with the agent, however that ends. Data goes into its program's working directory, and stays. */
#pragma once

#include "launcher/control/channel.h"

struct file_receiver;

struct file_receiver *file_receiver_create(struct channel *head);
/* The ranks must have ended. This and the two queries below accept NULL. */
void file_receiver_destroy(struct file_receiver *receiver);

/* Takes a CONTROL_FILE, CONTROL_FILE_DATA or CONTROL_FILES_END. It tells the head of the first
 * failure, and drops what follows. */
void file_receiver_take(struct file_receiver *receiver, enum control_type type,
                        struct wire_reader *body);

/* Returns the path of a program's copy, or NULL if it has none. */
const char *file_receiver_program(const struct file_receiver *receiver, int program_number);
/* Returns the folder of the libraries that have come, or NULL if none has. */
const char *file_receiver_libraries(const struct file_receiver *receiver);
