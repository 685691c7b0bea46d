! What mpi_f08 has beyond the mpi module: typed handles and callbacks, optional ierror, large counts.
module modern_callbacks
  use mpi_f08
  use, intrinsic :: iso_c_binding
  implicit none
  type(MPI_Comm) :: failed = MPI_COMM_NULL
contains
  subroutine note_error(comm, error_code)
    type(MPI_Comm) :: comm
    integer :: error_code
    if (error_code == MPI_ERR_RANK) failed = comm
  end subroutine

  subroutine add(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer(MPI_COUNT_KIND) :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: from(:), into(:)
    call c_f_pointer(invec, from, [len])
    call c_f_pointer(inoutvec, into, [len])
    if (datatype == MPI_INTEGER) into = into + from
  end subroutine

  subroutine write_negated(userbuf, datatype, count, filebuf, position, extra_state, ierror)
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    integer(MPI_COUNT_KIND) :: count
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: extra_state
    integer :: ierror
    integer, pointer :: from(:), into(:)
    call c_f_pointer(userbuf, from, [position + count])
    call c_f_pointer(filebuf, into, [count])
    into = -from(position + 1:)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine four_bytes(datatype, extent, extra_state, ierror)
    type(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, extra_state
    integer :: ierror
    extent = 4
    ierror = MPI_SUCCESS
  end subroutine
end module

! The mpi module has the same types.
subroutine raise_tag(status, comm)
  use mpi
  implicit none
  type(MPI_Status) :: status
  type(MPI_Comm) :: comm
  integer :: array(MPI_STATUS_SIZE), e
  call check(comm == MPI_Comm(MPI_COMM_WORLD), 'a typed handle in the mpi module')
  call MPI_Status_f082f(status, array, e)
  array(MPI_TAG) = array(MPI_TAG) + 1
  call MPI_Status_f2f08(array, status, e)
end subroutine

program modern
  use modern_callbacks
  implicit none
  interface
    integer(c_int) function tag_in_c(status, ignore) bind(C)
      import
      type(MPI_Status) :: status, ignore
    end function
  end interface
  integer(MPI_COUNT_KIND), parameter :: huge_count = 5000000000_8
  type(MPI_Comm) :: comm, copy
  type(MPI_Datatype) :: datatype
  type(MPI_Errhandler) :: handler
  type(MPI_File) :: file
  type(MPI_Op) :: op
  type(MPI_Request) :: requests(2)
  type(MPI_Status) :: statuses(2)
  type(c_ptr) :: memory, detached
  class(*), allocatable :: anything
  integer, pointer :: room(:)
  integer(MPI_COUNT_KIND) :: large
  integer(MPI_ADDRESS_KIND) :: value
  integer, asynchronous :: got(2)
  integer :: ranks, key, n, e
  logical :: flag

  call MPI_Init()
  call PMPI_Comm_size(size=ranks, comm=MPI_COMM_WORLD)
  call MPI_Comm_dup(MPI_COMM_SELF, comm)
  call check(all(([comm, MPI_COMM_SELF] /= comm) .eqv. [.false., .true.]), 'comparing handles')
  allocate (anything, source=comm)
  call check(same_type_as(anything, anything), 'a handle in a polymorphic variable')

  call MPI_Irecv(got, 2_MPI_COUNT_KIND, MPI_INTEGER, 0, MPI_ANY_TAG, comm, requests(1))
  call MPI_Isend([3, 4], 2, MPI_INTEGER, 0, 7, comm, requests(2))
  call MPI_Waitall(2, requests, statuses)
  call MPI_F_sync_reg(got)
  call MPI_Get_count(statuses(1), MPI_INTEGER, large)
  call check(all(got == [3, 4]) .and. large == 2 .and. all(requests == MPI_REQUEST_NULL), 'a message')
  call raise_tag(statuses(1), MPI_COMM_WORLD)
  call check(statuses(1)%MPI_TAG == 8, 'a status as an array')
  call check(tag_in_c(statuses(1), MPI_STATUS_IGNORE) == 8, 'a status in C')

  call MPI_Type_contiguous(huge_count, MPI_BYTE, datatype)
  call MPI_Type_size(datatype, large)
  call MPI_Type_size(datatype, n)
  call check(large == huge_count .and. n == MPI_UNDEFINED, 'a large count')
  call MPI_Type_free(datatype)
  call MPI_Sizeof([(0d0, 0d0)], n)
  call check(n == 16, 'MPI_Sizeof')

  call MPI_Op_create_c(add, .true., op)
  call MPI_Allreduce(MPI_IN_PLACE, got, 2, MPI_INTEGER, op, MPI_COMM_WORLD)
  call check(all(got == [3, 4] * ranks), 'an operation with a large count')
  call MPI_Op_free(op)

  call MPI_Comm_create_errhandler(note_error, handler)
  call MPI_Comm_set_errhandler(comm, handler)
  call MPI_Send(got, 1, MPI_INTEGER, 5, 0, comm, e)
  call check(e == MPI_ERR_RANK .and. failed == comm, 'an error handler')

  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND)
  call MPI_Comm_set_attr(comm, key, huge_count)
  call MPI_Comm_dup(comm, copy)
  call MPI_Comm_get_attr(copy, key, value, flag)
  call check(flag .and. value == huge_count, 'a predefined callback')

  call MPI_Alloc_mem(4000_MPI_ADDRESS_KIND, MPI_INFO_NULL, memory)
  call c_f_pointer(memory, room, [1000])
  call MPI_Buffer_attach(room, 4000)
  call MPI_Buffer_detach(detached, n)
  call check(c_associated(memory, detached) .and. n == 4000, 'the address of a detached buffer')
  call MPI_Free_mem(room)

  call MPI_Register_datarep_c('negated', MPI_CONVERSION_FN_NULL_C, write_negated, four_bytes, 0_8)
  call MPI_File_open(MPI_COMM_WORLD, 'data', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
  call MPI_File_set_view(file, 0_8, MPI_INTEGER, MPI_INTEGER, 'negated', MPI_INFO_NULL)
  call MPI_File_write(file, [5, 6], 2, MPI_INTEGER, MPI_STATUS_IGNORE)
  call MPI_File_read_at(file, 0_8, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE)
  call check(all(got == [-5, -6]), 'a data representation with large counts')
  call MPI_File_close(file)
  call finish
end program
