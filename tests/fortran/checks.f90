! What the test programs share. These are not in a module, so that fixed-form code can call them.
subroutine check(holds, what)
  use mpi
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none
  logical, intent(in) :: holds
  character(*), intent(in) :: what
  integer :: ierror
  if (holds) return
  write (error_unit, '(2a)') 'failed: ', what
  flush (error_unit)
  call MPI_Abort(MPI_COMM_WORLD, 1, ierror)
end subroutine

subroutine finish()
  use mpi
  implicit none
  integer :: rank, ierror
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Finalize(ierror)
  if (rank == 0 .and. ierror == MPI_SUCCESS) print '(a)', 'passed'
end subroutine
