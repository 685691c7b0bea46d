#include "mpi/fortran/convert.h"

#include <string.h>

#include "common/alloc.h"
#include "mpi/fortran/entry.h"
#include "mpi/fortran/sentinels.h"

void *convert_buffer(void *buffer)
{
    enum sentinel sentinel = sentinels_at(buffer);
    return sentinel == SENTINEL_BOTTOM             ? MPI_BOTTOM
           : sentinel == SENTINEL_IN_PLACE         ? MPI_IN_PLACE
           : sentinel == SENTINEL_BUFFER_AUTOMATIC ? MPI_BUFFER_AUTOMATIC
                                                   : buffer;
}

int *convert_weights(int *weights)
{
    enum sentinel sentinel = sentinels_at(weights);
    return sentinel == SENTINEL_UNWEIGHTED      ? MPI_UNWEIGHTED
           : sentinel == SENTINEL_WEIGHTS_EMPTY ? MPI_WEIGHTS_EMPTY
                                                : weights;
}

int *convert_errcodes(int *codes)
{
    return sentinels_at(codes) == SENTINEL_ERRCODES_IGNORE ? MPI_ERRCODES_IGNORE : codes;
}

/* Either constant is accepted in either place, because programs mix them up and in C they are
 * equal. A Fortran status has the layout of a C one. */
MPI_Status *convert_status(int *status)
{
    enum sentinel sentinel = sentinels_at(status);
    if (sentinel == SENTINEL_STATUS_IGNORE || sentinel == SENTINEL_STATUSES_IGNORE)
        return MPI_STATUS_IGNORE;
    return (MPI_Status *)status;
}

void convert_handle_update(int *number, int value)
{
    if (*number != value)
        *number = value;
}

void convert_handles_load(struct convert_handles *handles, enum convert_array kind,
                          const int numbers[], MPI_Count count)
{
    handles->kind = kind;
    handles->count = count;
    handles->items = handles->few;
    if (count > (MPI_Count)COUNT_OF(handles->few))
        handles->items = alloc_zeroed((size_t)count, sizeof(MPI_Request));
    for (MPI_Count i = 0; i < count; i++)
        handles->items[i] = kind == CONVERT_TYPES   ? (MPI_Request)CONVERT_F2C(Datatype, numbers[i])
                            : kind == CONVERT_INFOS ? (MPI_Request)CONVERT_F2C(Info, numbers[i])
                                                    : CONVERT_F2C(Request, numbers[i]);
}

void convert_handles_store(int numbers[], const struct convert_handles *handles)
{
    for (MPI_Count i = 0; i < handles->count && handles->kind == CONVERT_TYPES; i++)
        convert_handle_update(&numbers[i], CONVERT_C2F(Datatype, handles->items[i]));
    for (MPI_Count i = 0; i < handles->count && handles->kind == CONVERT_REQUESTS; i++)
        convert_handle_update(&numbers[i], CONVERT_C2F(Request, handles->items[i]));
}

void convert_handles_free(struct convert_handles *handles)
{
    if (handles->items != handles->few)
        free(handles->items);
}

void convert_indices_c2f(int indices[], int count)
{
    for (int i = 0; i < count; i++)
        if (indices[i] != MPI_UNDEFINED)
            indices[i]++;
}

char *convert_string_f2c(const char *text, size_t size)
{
    while (size > 0 && text[size - 1] == ' ')
        size--;
    return memcpy(alloc_zeroed(size + 1, 1), text, size);
}

char *convert_trimmed_string_f2c(const char *text, size_t size)
{
    size_t blanks = 0;
    while (blanks < size && text[blanks] == ' ')
        blanks++;
    return convert_string_f2c(text + blanks, size - blanks);
}

char **convert_list_f2c(const char *array, size_t size, int count)
{
    char **list = alloc_zeroed(count > 0 ? (size_t)count + 1 : 1, sizeof *list);
    for (int i = 0; i < count; i++)
        list[i] = convert_trimmed_string_f2c(array + (size_t)i * size, size);
    return list;
}

char ***convert_lists_f2c(const char *array, size_t size, int rows)
{
    enum sentinel sentinel = sentinels_at(array);
    if (rows <= 0 || sentinel == SENTINEL_ARGV_NULL || sentinel == SENTINEL_ARGVS_NULL)
        return NULL;
    char ***lists = alloc_zeroed((size_t)rows + 1, sizeof *lists);
    for (size_t row = 0; row < (size_t)rows; row++) {
        size_t count = 0;
        do {
            lists[row] = alloc_resize(lists[row], count + 1, sizeof **lists);
            lists[row][count] =
                convert_trimmed_string_f2c(array + (row + count * (size_t)rows) * size, size);
        } while (*lists[row][count++]);
        free(lists[row][--count]);
        lists[row][count] = NULL;
    }
    return lists;
}

void convert_list_free(char **list)
{
    for (size_t i = 0; list[i]; i++)
        free(list[i]);
    free(list);
}

void convert_lists_free(char ***lists)
{
    for (size_t i = 0; lists && lists[i]; i++)
        convert_list_free(lists[i]);
    free(lists);
}

char *convert_string_prepare(char room[CONVERT_MAX_STRING])
{
    return memset(room, ' ', CONVERT_MAX_STRING);
}

void convert_string_c2f(char *text, size_t size, const char room[CONVERT_MAX_STRING])
{
    size_t length = strnlen(room, CONVERT_MAX_STRING);
    if (length < CONVERT_MAX_STRING)
        memcpy(memset(text, ' ', size), room, min_size(length, size));
}

/* The call itself does the work: it makes the caller's compiler assume that the buffer has
 * changed. */
ENTRY(void, f_sync_reg, void *buffer)
{
}
