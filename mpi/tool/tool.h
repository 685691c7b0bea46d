/* tool.h - the tool interface, MPI_T. It has control variables (cvar.h), performance variables
 * (pvar.h) and the categories that group them, but no events.
 *
 * Its calls return their own error codes, and never run a handler. They work before MPI_Init and
 * after MPI_Finalize. The entry points take the library's lock and call tool_check. */
#pragma once

#include "mpi/core/info.h"

/* The calls that describe something ignore an output that is a null pointer. */
#define TOOL_PUT(out, value) ((out) ? (void)(*(out) = (value)) : (void)0)
/* Outputs text as MPI_T does, which is as MPI_Info_get_string does unless `length` is NULL. */
#define TOOL_PUT_TEXT(text, out, length) ((length) ? info_copy_text(text, length, out) : (void)0)

/* A handle is a number, so a freed or wrong one is an error and not a crash. Its object is from
 * malloc, and is freed with it, or by the last MPI_T_finalize. */
enum tool_kind { TOOL_CVAR_HANDLE = 1, TOOL_PVAR_HANDLE, TOOL_SESSION };
void *tool_add_handle(enum tool_kind kind, void *object);
/* Returns NULL unless the handle is a valid one of that kind. */
void *tool_find(const void *handle, enum tool_kind kind);
/* Returns the first handle of that kind from `*place` on, which starts at 0, or NULL. */
void *tool_next_handle(enum tool_kind kind, unsigned *place);
/* Takes a valid handle, and returns NULL, which is the null handle of each kind. */
void *tool_free_handle(const void *handle);

int tool_init(int required, int *provided);
int tool_finalize(void);
/* Fails unless MPI_T_init_thread has been called. */
int tool_check(void);
/* Outputs a number, and succeeds. */
int tool_count(int count, int *out);

enum { TOOL_CATEGORY_COUNT = 4 };
int tool_category_describe(int index, char *name, int *name_length, char *description,
                           int *description_length, int *cvars, int *pvars, int *inner);
int tool_category_find(const char *name, int *index);
/* A category has no events, and holds no other category. */
enum tool_member { TOOL_CVARS, TOOL_PVARS, TOOL_NOTHING };
int tool_category_list(int index, int length, int indices[], enum tool_member member);
int tool_category_count_events(int index, int *count);
