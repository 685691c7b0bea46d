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
/* Returns the view as a buffer whose addresses are offsets. Its count is 1, but it may be walked
 * as far as view_check_reach allows. */
struct data view_data(const struct view *view);
/* Returns an error class unless `length` bytes from that position on all have valid offsets. */
int view_check_reach(const struct view *view, MPI_Offset position, size_t length);
/* Returns the first position that starts at or beyond the end of a file of `size` bytes. */
MPI_Offset view_position_of_end(const struct view *view, MPI_Offset size);

/* MPI_File_get_view, MPI_File_get_byte_offset and MPI_File_get_type_extent. */
int view_get(const struct view *view, MPI_Offset *displacement, struct datatype **etype,
             struct datatype **filetype, char *datarep);
int view_byte_offset(const struct view *view, MPI_Offset position, MPI_Offset *offset);
int view_type_extent(const struct view *view, struct datatype *type, MPI_Count *extent);
