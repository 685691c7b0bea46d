#include "mpi/fortran/convert.h"

#include <string.h>

#include "common/alloc.h"
#include "mpi/fortran/sentinels.h"

void *convert_buffer(void *buffer)
{
    const struct sentinels *sentinels = sentinels_around(buffer);
    return buffer == &sentinels->bottom             ? MPI_BOTTOM
           : buffer == &sentinels->in_place         ? MPI_IN_PLACE
           : buffer == &sentinels->buffer_automatic ? MPI_BUFFER_AUTOMATIC
                                                    : buffer;
}

int *convert_weights(int *weights)
{
    const struct sentinels *sentinels = sentinels_around(weights);
    return weights == &sentinels->unweighted      ? MPI_UNWEIGHTED
           : weights == &sentinels->weights_empty ? MPI_WEIGHTS_EMPTY
                                                  : weights;
}

/* Either constant is accepted in either place, because programs mix them up and in C they are
 * equal. A Fortran status has the layout of a C one. */
MPI_Status *convert_status(int *status)
{
    const struct sentinels *sentinels = sentinels_around(status);
    if (status == sentinels->status_ignore || status == sentinels->statuses_ignore)
        return MPI_STATUS_IGNORE;
    return (MPI_Status *)status;
}

void convert_handle_update(int *number, const void *handle)
{
    if (*number != convert_handle_c2f(handle))
        *number = convert_handle_c2f(handle);
}

void convert_handles_load(struct convert_handles *handles, const int numbers[], int count)
{
    handles->count = count;
    handles->items = handles->few;
    if (count > (int)COUNT_OF(handles->few))
        handles->items = alloc_zeroed((size_t)count, sizeof(void *));
    for (int i = 0; i < count; i++)
        handles->items[i] = convert_handle_f2c(numbers[i]);
}

void convert_handles_store(int numbers[], const struct convert_handles *handles)
{
    for (int i = 0; i < handles->count; i++)
        convert_handle_update(&numbers[i], handles->items[i]);
}

void convert_handles_free(struct convert_handles *handles)
{
    if (handles->items != handles->few)
        free(handles->items);
}

int convert_count_peers(int comm)
{
    int is_inter, size = 0;
    if (PMPI_Comm_test_inter(convert_handle_f2c(comm), &is_inter) == MPI_SUCCESS)
        (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(convert_handle_f2c(comm), &size);
    return size;
}

struct convert_degrees convert_count_neighbours(int comm)
{
    int topology = MPI_UNDEFINED, count = 0, rank;
    struct convert_degrees degrees = { 0 };
    PMPI_Topo_test(convert_handle_f2c(comm), &topology);
    if (topology == MPI_CART) {
        PMPI_Cartdim_get(convert_handle_f2c(comm), &count);
        degrees.in = degrees.out = 2 * count;
    } else if (topology == MPI_GRAPH) {
        PMPI_Comm_rank(convert_handle_f2c(comm), &rank);
        PMPI_Graph_neighbors_count(convert_handle_f2c(comm), rank, &count);
        degrees.in = degrees.out = count;
    } else if (topology == MPI_DIST_GRAPH) {
        PMPI_Dist_graph_neighbors_count(convert_handle_f2c(comm), &degrees.in, &degrees.out,
                                        &(int){ 0 });
    }
    return degrees;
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
