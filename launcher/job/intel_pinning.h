/* intel_pinning.h - binds ranks as Intel MPI's variables I_MPI_PIN, I_MPI_PIN_DOMAIN and
 * I_MPI_PIN_PROCESSOR_LIST say. Their numbers are the kernel's, and count hardware threads. */
#pragma once

#include "launcher/job/job.h"

/* Does nothing if the policy already says how to bind. Warns of a form that it cannot follow. */
void intel_pinning_apply(struct job *job);
