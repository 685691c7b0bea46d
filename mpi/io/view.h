/* view.h - the bytes of a file that a rank sees. Positions in it count etypes. */
#pragma once

#include "mpi/io/datarep.h"

struct view {
    MPI_Offset displacement;
    struct datatype *etype, *filetype; /* as the program gave them */
    const struct datarep *datarep;
    struct datatype *stored_filetype; /* the filetype, as it lies in the file */
    size_t etype_size;                /* an etype's size there */
};

/* The view starts as zeros. Clear it even if this fails. */
int view_set(struct view *view, MPI_Offset displacement, struct datatype *etype,
             struct datatype *filetype, const char *datarep);
void view_clear(struct view *view);
/* The view as data, whose addresses are offsets in the file. It goes on beyond its count. */
struct data view_data(const struct view *view);
/* Returns an error unless all those bytes from that position on have offsets. */
int view_check_reach(const struct view *view, MPI_Offset position, size_t length);
/* The first position that is not within a file of this size. */
MPI_Offset view_position_of_end(const struct view *view, MPI_Offset size);

int view_get(const struct view *view, MPI_Offset *displacement, struct datatype **etype,
             struct datatype **filetype, char *datarep);
int view_byte_offset(const struct view *view, MPI_Offset position, MPI_Offset *offset);
int view_type_extent(const struct view *view, struct datatype *type, MPI_Count *extent);
