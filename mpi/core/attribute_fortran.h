/* attribute_fortran.h - how the Fortran library hands attributes to this one.
 * The standard makes an attribute remember which language set it. The ABI has no call for that. So
 * Fortran calls the C functions with one of two special values, FORTRAN_KEY and FORTRAN_CALLBACKS,
 * which no C program would pass. */
#pragma once

#include <mpi.h>

enum attribute_form {
    FORM_POINTER, /* C's */
    FORM_ADDRESS, /* INTEGER(MPI_ADDRESS_KIND) */
    FORM_INTEGER, /* of MPI_ATTR_PUT and MPI_KEYVAL_CREATE */
};

struct attribute_value {
    enum attribute_form form;
    union {
        void *pointer;
        MPI_Aint address;
        int integer;
    } as;
};

/* As a key, this says that the value points to a struct fortran_attribute. */
enum { FORTRAN_KEY = -0x46545241 };

struct fortran_attribute {
    int key;
    struct attribute_value value; /* a call that gets it says which form it wants */
};

/* As a copy function, this says that the state points to a struct fortran_callbacks. */
#define FORTRAN_CALLBACKS ((void (*)(void))2)

struct fortran_callbacks {
    void (*copy)(void), (*delete)(void);
    struct attribute_value state;
};
