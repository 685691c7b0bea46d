/* progress_thread.h - the thread that makes progress while the program computes. It runs only while
 * something needs it. */
#pragma once

/* Returns an error class. */
int progress_thread_add_need(void);
void progress_thread_drop_need(void);
