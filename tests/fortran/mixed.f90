! Handles, statuses and attributes cross between this and mixed.c.
program mixed
  use mpi
  implicit none
  integer, parameter :: aint = MPI_ADDRESS_KIND
  logical, external :: c_receives, c_ignores, c_sees_address, c_sees_integer, c_sees_own
  integer :: comm, copy, request, status(MPI_STATUS_SIZE), keys(3), i, e
  integer(aint) :: address, value
  logical :: flag

  call MPI_Init(e)
  call MPI_Comm_dup(MPI_COMM_SELF, comm, e)
  call MPI_Isend(42, 1, MPI_INTEGER, 0, 5, comm, request, e)
  call check(c_receives(comm, request, status), 'handles in C')
  call check(request == MPI_REQUEST_NULL .and. status(MPI_TAG) == 5, 'a status from C')
  call check(c_ignores(MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE), 'MPI_F_STATUS_IGNORE')

  ! Whichever language made the key, a copy of a value still shows which language set it.
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, keys(1), 0_aint, e)
  call c_makes_keys(keys(2), keys(3))
  do i = 1, size(keys)
    call MPI_Comm_set_attr(comm, keys(i), 2_aint**40, e)
    call replace_with_copy
    call check(c_sees_address(comm, keys(i), 2_aint**40), "Fortran's attribute in C")
    call MPI_Attr_put(comm, keys(i), -7, e)
    call MPI_Comm_get_attr(comm, keys(i), value, flag, e)
    call check(value == -7, 'an old attribute is widened')
    call check(c_sees_integer(comm, keys(i), -7), 'an old attribute in C')
    call c_sets(comm, keys(i), address)
    call replace_with_copy
    call MPI_Comm_get_attr(comm, keys(i), value, flag, e)
    call check(value == address, "C's attribute in Fortran")
    call check(c_sees_own(comm, keys(i)), "C's attribute in C")
  end do
  call MPI_Comm_free(comm, e)
  call finish

contains

  subroutine replace_with_copy
    call MPI_Comm_dup(comm, copy, e)
    call MPI_Comm_free(comm, e)
    comm = copy
  end subroutine
end program
