/* attributes.c - Fortran's attribute calls, keyvals and predefined attribute callbacks.
 * These are written by hand because an attribute must remember which language set it.
 * mpi/core/attribute_fortran.h explains how that passes through the C interface. */
#include <stdbool.h>

#include "common/util.h"
#include "mpi/core/attribute_fortran.h"
#include "mpi/fortran/convert.h"
#include "mpi/fortran/entry.h"

#define ADDRESS(number) ((struct attribute_value){ FORM_ADDRESS, .as.address = (number) })
#define INTEGER(number) ((struct attribute_value){ FORM_INTEGER, .as.integer = (number) })

/* Returns whether Fortran's key is a predefined one, and if so gives C's. */
static bool is_predefined(int key, int *in_c)
{
    static const int keys[] = {
        MPI_TAG_UB,
        MPI_IO,
        MPI_HOST,
        MPI_WTIME_IS_GLOBAL,
        MPI_APPNUM,
        MPI_LASTUSEDCODE,
        MPI_UNIVERSE_SIZE,
        MPI_WIN_BASE,
        MPI_WIN_DISP_UNIT,
        MPI_WIN_SIZE,
        MPI_WIN_CREATE_FLAVOR,
        MPI_WIN_MODEL,
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        *in_c = keys[i];
        if (key == keys[i] + CONVERT_KEY_OFFSET)
            return true;
    }
    return false;
}

/* For a predefined attribute other than MPI_WIN_BASE, C gets a pointer to the value, but Fortran
 * gets the value itself. */
static MPI_Aint predefined_value(int key, const void *pointer)
{
    return key == MPI_WIN_BASE   ? (MPI_Aint)pointer
           : key == MPI_WIN_SIZE ? *(const MPI_Aint *)pointer
                                 : *(const int *)pointer;
}

/* Defines the create_keyval, set_attr and get_attr calls for one kind of object. */
#define ATTRIBUTE_CALLS(name, Name, Kind)                                                          \
    ENTRY(void, name##_create_keyval, procedure *copy, procedure *delete, int *key,                \
          const MPI_Aint *state, int *ierror)                                                      \
    {                                                                                              \
        struct fortran_callbacks callbacks = { copy, delete, ADDRESS(*state) };                    \
        *ierror = PMPI_##Name##_create_keyval(                                                     \
            (MPI_##Name##_copy_attr_function *)FORTRAN_CALLBACKS, NULL, key, &callbacks);          \
    }                                                                                              \
    ENTRY(void, name##_set_attr, const int *owner, const int *key, const MPI_Aint *value,          \
          int *ierror)                                                                             \
    {                                                                                              \
        struct fortran_attribute attribute = { CONVERT_KEY_FOR_LIBRARY(*key), ADDRESS(*value) };   \
        *ierror = PMPI_##Name##_set_attr(CONVERT_F2C(Kind, *owner), FORTRAN_KEY, &attribute);      \
    }                                                                                              \
    ENTRY(void, name##_get_attr, const int *owner, const int *key, MPI_Aint *value, int *found,    \
          int *ierror)                                                                             \
    {                                                                                              \
        struct fortran_attribute attribute = { CONVERT_KEY_FOR_LIBRARY(*key), ADDRESS(0) };        \
        void *pointer = NULL;                                                                      \
        int in_c;                                                                                  \
        *ierror = is_predefined(*key, &in_c)                                                       \
                      ? PMPI_##Name##_get_attr(CONVERT_F2C(Kind, *owner), in_c, &pointer, found)   \
                      : PMPI_##Name##_get_attr(CONVERT_F2C(Kind, *owner), FORTRAN_KEY, &attribute, \
                                               found);                                             \
        if (*ierror == MPI_SUCCESS && *found)                                                      \
            *value = pointer ? predefined_value(in_c, pointer) : attribute.value.as.address;       \
    }

ATTRIBUTE_CALLS(comm, Comm, Comm)
ATTRIBUTE_CALLS(type, Type, Datatype)
ATTRIBUTE_CALLS(win, Win, Win)

/* The three deprecated calls that follow take default INTEGERs instead of address-sized ones. */
ENTRY(void, keyval_create, procedure *copy, procedure *delete, int *key, const int *state,
      int *ierror)
{
    struct fortran_callbacks callbacks = { copy, delete, INTEGER(*state) };
    *ierror = PMPI_Keyval_create((MPI_Copy_function *)FORTRAN_CALLBACKS, NULL, key, &callbacks);
}

ENTRY(void, attr_put, const int *comm, const int *key, const int *value, int *ierror)
{
    struct fortran_attribute attribute = { CONVERT_KEY_FOR_LIBRARY(*key), INTEGER(*value) };
    *ierror = PMPI_Attr_put(CONVERT_F2C(Comm, *comm), FORTRAN_KEY, &attribute);
}

ENTRY(void, attr_get, const int *comm, const int *key, int *value, int *found, int *ierror)
{
    MPI_Aint wide = 0;
    pmpi_comm_get_attr_(comm, key, &wide, found, ierror);
    if (*ierror == MPI_SUCCESS && *found)
        *value = (int)wide;
}

/* Unlike C's, Fortran's predefined callbacks are procedures that a program may call. */

ENTRY(void, null_copy_fn, int *owner, int *key, void *state, void *value, void *copy, int *keep,
      int *ierror)
{
    *keep = false;
    *ierror = MPI_SUCCESS;
}

ENTRY(void, null_delete_fn, int *owner, int *key, void *value, void *state, int *ierror)
{
    *ierror = MPI_SUCCESS;
}

ENTRY(void, dup_fn, int *owner, int *key, int *state, const int *value, int *copy, int *keep,
      int *ierror)
{
    *copy = *value;
    *keep = true;
    *ierror = MPI_SUCCESS;
}

ENTRY(void, comm_dup_fn, int *owner, int *key, MPI_Aint *state, const MPI_Aint *value,
      MPI_Aint *copy, int *keep, int *ierror)
{
    *copy = *value;
    *keep = true;
    *ierror = MPI_SUCCESS;
}

ENTRY_SYNONYM(type_dup_fn, comm_dup_fn);
ENTRY_SYNONYM(win_dup_fn, comm_dup_fn);
ENTRY_SYNONYM(comm_null_copy_fn, null_copy_fn);
ENTRY_SYNONYM(type_null_copy_fn, null_copy_fn);
ENTRY_SYNONYM(win_null_copy_fn, null_copy_fn);
ENTRY_SYNONYM(comm_null_delete_fn, null_delete_fn);
ENTRY_SYNONYM(type_null_delete_fn, null_delete_fn);
ENTRY_SYNONYM(win_null_delete_fn, null_delete_fn);
