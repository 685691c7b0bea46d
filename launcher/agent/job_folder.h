/* job_folder.h - an agent's private folder, for the programs and libraries that the head sends.
 * Files in it can be executed, and the reaper removes it (os/reaper.h). A process has one. */
#pragma once

#include <stdbool.h>

#include "common/cause.h"

/* Takes the folder into which the head has copied this agent, and deletes the copy's file.
 * Returns 0 or -errno. */
int job_folder_adopt(const char *path);
/* Whether this agent is such a copy, and so belongs to no installation. */
bool job_folder_is_adopted(void);
/* Makes the folder if there is none yet. Returns NULL if that fails. */
const char *job_folder_path(struct cause *cause);
