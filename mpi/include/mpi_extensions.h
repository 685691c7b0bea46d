/* mpi_extensions.h - what mpi.h has beyond the standard ABI. Only MPIX_Query_cuda_support adds
 * a symbol, so a program that uses the rest still loads with any conforming library. */
#ifndef MUSTER_MPI_EXTENSIONS_H
#define MUSTER_MPI_EXTENSIONS_H

/* Datatypes for IEEE binary16 and for bfloat16. The handles have the same values as MPICH's. */
#define MPIX_C_FLOAT16 ((MPI_Datatype)0x2f0)
#define MPIX_BFLOAT16 ((MPI_Datatype)0x2f1)

/* Returns 1 if buffers may be in GPU memory, as they may where the CUDA driver is installed. */
#define MPIX_CUDA_AWARE_SUPPORT 1
int MPIX_Query_cuda_support(void);

/* Names that MPI 3.0 removed, but that older solvers still use. The standard ABI has no values for
 * the constants, so only Muster's library knows the two markers. No call outputs the combiners. */
#define MPI_LB ((MPI_Datatype)0x2fe)
#define MPI_UB ((MPI_Datatype)0x2ff)
#define MPI_COMBINER_HVECTOR_INTEGER 125
#define MPI_COMBINER_HINDEXED_INTEGER 126
#define MPI_COMBINER_STRUCT_INTEGER 127

typedef MPI_Comm_errhandler_function MPI_Handler_function;

static __inline__ int muster_type_extent(MPI_Datatype type, MPI_Aint *extent)
{
    MPI_Aint lb;
    return MPI_Type_get_extent(type, &lb, extent);
}

static __inline__ int muster_type_lb(MPI_Datatype type, MPI_Aint *lb)
{
    MPI_Aint extent;
    return MPI_Type_get_extent(type, lb, &extent);
}

static __inline__ int muster_type_ub(MPI_Datatype type, MPI_Aint *ub)
{
    MPI_Aint lb;
    int rc = MPI_Type_get_extent(type, &lb, ub);
    if (rc == MPI_SUCCESS)
        *ub += lb;
    return rc;
}

#define MPI_Address MPI_Get_address
#define MPI_Errhandler_create MPI_Comm_create_errhandler
#define MPI_Errhandler_get MPI_Comm_get_errhandler
#define MPI_Errhandler_set MPI_Comm_set_errhandler
#define MPI_Type_extent muster_type_extent
#define MPI_Type_hindexed MPI_Type_create_hindexed
#define MPI_Type_hvector MPI_Type_create_hvector
#define MPI_Type_lb muster_type_lb
#define MPI_Type_struct MPI_Type_create_struct
#define MPI_Type_ub muster_type_ub
#define PMPI_Address PMPI_Get_address
#define PMPI_Errhandler_create PMPI_Comm_create_errhandler
#define PMPI_Errhandler_get PMPI_Comm_get_errhandler
#define PMPI_Errhandler_set PMPI_Comm_set_errhandler
#define PMPI_Type_extent muster_type_extent
#define PMPI_Type_hindexed PMPI_Type_create_hindexed
#define PMPI_Type_hvector PMPI_Type_create_hvector
#define PMPI_Type_lb muster_type_lb
#define PMPI_Type_struct PMPI_Type_create_struct
#define PMPI_Type_ub muster_type_ub

/* A Fortran handle is the integer that the ABI's MPI_*_toint functions return. */
typedef int MPI_Fint;

/* A TYPE(MPI_Status) of Fortran. */
typedef MPI_Status MPI_F08_status;

/* These four are in the Fortran library, so link a program that uses them with mpifort. */
extern MPI_F08_status *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;
extern MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;

#define MPI_Comm_c2f MPI_Comm_toint
#define MPI_Comm_f2c MPI_Comm_fromint
#define MPI_Errhandler_c2f MPI_Errhandler_toint
#define MPI_Errhandler_f2c MPI_Errhandler_fromint
#define MPI_File_c2f MPI_File_toint
#define MPI_File_f2c MPI_File_fromint
#define MPI_Group_c2f MPI_Group_toint
#define MPI_Group_f2c MPI_Group_fromint
#define MPI_Info_c2f MPI_Info_toint
#define MPI_Info_f2c MPI_Info_fromint
#define MPI_Message_c2f MPI_Message_toint
#define MPI_Message_f2c MPI_Message_fromint
#define MPI_Op_c2f MPI_Op_toint
#define MPI_Op_f2c MPI_Op_fromint
#define MPI_Request_c2f MPI_Request_toint
#define MPI_Request_f2c MPI_Request_fromint
#define MPI_Session_c2f MPI_Session_toint
#define MPI_Session_f2c MPI_Session_fromint
#define MPI_Type_c2f MPI_Type_toint
#define MPI_Type_f2c MPI_Type_fromint
#define MPI_Win_c2f MPI_Win_toint
#define MPI_Win_f2c MPI_Win_fromint
#define PMPI_Comm_c2f PMPI_Comm_toint
#define PMPI_Comm_f2c PMPI_Comm_fromint
#define PMPI_Errhandler_c2f PMPI_Errhandler_toint
#define PMPI_Errhandler_f2c PMPI_Errhandler_fromint
#define PMPI_File_c2f PMPI_File_toint
#define PMPI_File_f2c PMPI_File_fromint
#define PMPI_Group_c2f PMPI_Group_toint
#define PMPI_Group_f2c PMPI_Group_fromint
#define PMPI_Info_c2f PMPI_Info_toint
#define PMPI_Info_f2c PMPI_Info_fromint
#define PMPI_Message_c2f PMPI_Message_toint
#define PMPI_Message_f2c PMPI_Message_fromint
#define PMPI_Op_c2f PMPI_Op_toint
#define PMPI_Op_f2c PMPI_Op_fromint
#define PMPI_Request_c2f PMPI_Request_toint
#define PMPI_Request_f2c PMPI_Request_fromint
#define PMPI_Session_c2f PMPI_Session_toint
#define PMPI_Session_f2c PMPI_Session_fromint
#define PMPI_Type_c2f PMPI_Type_toint
#define PMPI_Type_f2c PMPI_Type_fromint
#define PMPI_Win_c2f PMPI_Win_toint
#define PMPI_Win_f2c PMPI_Win_fromint

/* A Fortran status has the same layout as a C one, so converting it is a plain copy. */
static __inline__ int muster_copy_status(const void *from, void *into)
{
    unsigned i;
    for (i = 0; from && into && i < sizeof(MPI_Status); i++)
        ((char *)into)[i] = ((const char *)from)[i];
    return from && into ? MPI_SUCCESS : MPI_ERR_ARG;
}

#define MPI_Status_c2f muster_copy_status
#define MPI_Status_f2c muster_copy_status
#define MPI_Status_c2f08 muster_copy_status
#define MPI_Status_f082c muster_copy_status
#define MPI_Status_f082f muster_copy_status
#define MPI_Status_f2f08 muster_copy_status
#define PMPI_Status_c2f muster_copy_status
#define PMPI_Status_f2c muster_copy_status
#define PMPI_Status_c2f08 muster_copy_status
#define PMPI_Status_f082c muster_copy_status
#define PMPI_Status_f082f muster_copy_status
#define PMPI_Status_f2f08 muster_copy_status

#endif
