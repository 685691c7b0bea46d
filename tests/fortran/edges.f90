! What older MPIs lack, and what Muster refuses.
program edges
  use mpi
  implicit none
  interface
    integer(c_int) function answer_in_c() bind(C, name='MPIX_Query_cuda_support')
      use iso_c_binding, only: c_int
    end function
  end interface
  character(MPI_MAX_PSET_NAME_LEN) :: name
  integer :: sent(1000), got(1000), unused, length, session, info, children, e
  logical :: flag

  call MPI_Init(e)
  call check(MPIX_Query_cuda_support() == answer_in_c(), 'support for CUDA')
  sent = 7
  call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, e)
  call MPI_Bsend(sent, size(sent), MPI_INTEGER, 0, 0, MPI_COMM_SELF, e)
  call MPI_Recv(got, size(got), MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, e)
  unused = 5
  call MPI_Buffer_detach(unused, length, e)
  call check(all(got == 7) .and. unused == 5, 'MPI_BUFFER_AUTOMATIC')

  call MPI_Info_create_env(info, e)
  call MPI_Info_set(info, 'key', 'a value', e)
  name = 'unset'
  length = 0
  call MPI_Info_get_string(info, 'key', length, name, flag, e)
  call check(length == 7 .and. name == 'unset', 'asking only for the length')
  call MPI_Info_get_string(info, 'key', length, name, flag, e)
  call check(length == 7 .and. name == 'a value', 'a length without a terminator')
  call MPI_Sizeof(reshape([1d0], [1, 1]), length, e)
  call check(length == 8, 'MPI_Sizeof a matrix')
  call MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, session, e)
  length = len(name)
  call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name, e)
  call check(name == 'mpi://WORLD' .and. length == 11, 'the name of a process set')
  call MPI_Session_finalize(session, e)
  call MPI_Info_free(info, e)

  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN, e)
  call MPI_Comm_free(MPI_COMM_SELF, e)
  call check(e == MPI_ERR_COMM, 'freeing a constant')
  call MPI_Waitall(-1, sent, MPI_STATUSES_IGNORE, e)
  call check(e == MPI_ERR_COUNT, 'a negative number of requests')
  call MPI_Comm_spawn('./missing', MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, children, &
                      MPI_ERRCODES_IGNORE, e)
  call check(e == MPI_ERR_SPAWN, 'spawning a missing program')
  call finish
end program
