/* view.h - a file view: which bytes of a file a rank sees.
 *
 * From the displacement on, copies of the filetype tile the file without end. The rank sees the
 * bytes that the filetype selects (#) and skips its holes (.).
 *
 *     file       | displacement | ##..#... | ##..#... | ##..#...
 *     position                    01  2      34  5      67  8       with an etype of one #
 *
 * A position, which is what the program gives, counts etypes in the view. An offset counts bytes in
 * the file. A view is thus a buffer of filetypes whose addresses are offsets, and so the code that
 * walks a datatype in memory (data_each_run) walks a file too. */
#pragma once

#include <string.h>

#include "mpi/io/datarep.h"

struct view {
    MPI_Offset displacement;           /* in bytes */
    struct datatype *etype, *filetype; /* as the program gave them, for MPI_File_get_view */
    const struct datarep *datarep;
    /* These two have the sizes that the data representation gives types in the file. */
    struct datatype *stored_filetype;
    size_t etype_size;
    bool tiles_overlap; /* The file is writable, so an access may use only one. */
};

/* The view must be zeroed beforehand. Call view_clear afterwards, even if this fails. It refuses
 * types and a `datarep` that are NULL, so that its caller can tell the other ranks. */
int view_set(struct view *view, MPI_Offset displacement, struct datatype *etype,
             struct datatype *filetype, const char *datarep, bool is_writable);
void view_clear(struct view *view);

/* Runs of one length that are evenly spaced in the file. */
struct view_runs {
    MPI_Offset offset, stride;
    size_t length, count;
};

/* A call of memcpy would take most of the time of the commonest short run. */
static inline void view_copy_run(char *into, const char *from, size_t length)
{
    length == 8 ? memcpy(into, from, 8) : memcpy(into, from, length);
}

/* These three take bytes of the view, counted from its start, that view_check_reach has allowed.
 * The first visits their runs in order, and joins those that touch. */
void view_each_runs(const struct view *view, size_t first, size_t length,
                    void (*visit)(void *context, const struct view_runs *runs), void *context);
MPI_Offset view_offset_of_byte(const struct view *view, size_t byte);
/* Whether each of the bytes lies further on in the file than the one before. */
bool view_is_ascending(const struct view *view, size_t first, size_t length);

/* Returns an error class unless `length` bytes from that position on all have valid offsets. */
int view_check_reach(const struct view *view, MPI_Offset position, size_t length);
/* Returns the first position that starts at or beyond the end of a file of `size` bytes. */
MPI_Offset view_position_of_end(const struct view *view, MPI_Offset size);

/* MPI_File_get_view, MPI_File_get_byte_offset and MPI_File_get_type_extent. */
int view_get(const struct view *view, MPI_Offset *displacement, struct datatype **etype,
             struct datatype **filetype, char *datarep);
int view_byte_offset(const struct view *view, MPI_Offset position, MPI_Offset *offset);
int view_type_extent(const struct view *view, struct datatype *type, MPI_Count *extent);
