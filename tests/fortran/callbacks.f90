! The library calls Fortran procedures: operations, handlers, and those of attributes, generalized
! requests and data representations.
module called
  use mpi
  implicit none
  integer, parameter :: aint = MPI_ADDRESS_KIND
  integer(aint), parameter :: big = 2_aint**40
  integer(aint) :: noted = 0
  integer :: pair

contains

  subroutine keep_first(in, inout, length, datatype)
    integer :: length, datatype, in(2, length), inout(2, length)
    call check(datatype == pair, "an operation's datatype")
    inout = in
  end subroutine

  subroutine add_integers(in, inout, length, datatype)
    integer :: length, datatype, in(length), inout(length)
    call check(datatype == MPI_INTEGER, "an operation's predefined datatype")
    inout = in + inout
  end subroutine

  subroutine note_error(owner, code)
    integer :: owner, code
    if (code == MPI_ERR_OTHER) noted = owner
  end subroutine

  subroutine add_state(owner, key, state, value, copy, keep, ierror)
    integer :: owner, key, ierror
    integer(aint) :: state, value, copy
    logical :: keep
    copy = value + state
    keep = owner == MPI_COMM_WORLD
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_value(owner, key, value, state, ierror)
    integer :: owner, key, ierror
    integer(aint) :: value, state
    noted = value
    ierror = merge(MPI_ERR_OTHER, MPI_SUCCESS, value < 0)
  end subroutine

  subroutine query(state, status, ierror)
    integer(aint) :: state
    integer :: status(MPI_STATUS_SIZE), ierror
    status(MPI_TAG) = int(state - big)
    call MPI_Status_set_cancelled(status, .true., ierror)
  end subroutine

  subroutine clear_state(state, ierror)
    integer(aint) :: state
    integer :: ierror
    state = 0
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(aint) :: state
    logical :: complete
    integer :: ierror
    noted = merge(0_aint, -state, complete)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine write_scaled(memory, datatype, count, file, position, state, ierror)
    integer :: datatype, count, memory(*), file(count), ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(aint) :: state
    file = memory(position + 1:position + count)*int(state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine read_scaled(memory, datatype, count, file, position, state, ierror)
    integer :: datatype, count, memory(*), file(count), ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(aint) :: state
    memory(position + 1:position + count) = file*int(state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine extent_in_file(datatype, extent, state, ierror)
    integer :: datatype, ierror
    integer(aint) :: extent, state, lower
    call MPI_Type_get_extent(datatype, lower, extent, ierror)
  end subroutine
end module

program callbacks
  use called
  implicit none
  integer :: rank, e
  logical :: flag

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Type_contiguous(2, MPI_INTEGER, pair, e)
  call MPI_Type_commit(pair, e)
  call operations
  call attributes
  call handlers
  call generalized_requests
  call representations
  call MPI_Type_free(pair, e)
  call finish

contains

  subroutine operations
    integer :: op, got(4)
    call MPI_Op_create(keep_first, .false., op, e)
    call MPI_Op_commutative(op, flag, e)
    call MPI_Allreduce(rank + [1, 2, 3, 4], got, 2, pair, op, MPI_COMM_WORLD, e)
    call check(.not. flag .and. all(got == [1, 2, 3, 4]), 'an operation')
    call MPI_Op_free(op, e)
    call MPI_Op_create(add_integers, .true., op, e)
    call MPI_Reduce_local([4, 3, 2, 1], got, 4, MPI_INTEGER, op, e)
    call check(all(got == 5), 'an operation on a predefined datatype')
    call MPI_Op_free(op, e)
  end subroutine

  subroutine attributes
    integer :: key, copy
    integer(aint) :: value
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, flag, e)
    call check(flag .and. value >= 32767 .and. value <= huge(0), 'MPI_TAG_UB')

    call MPI_Comm_create_keyval(add_state, note_value, key, big, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, big, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call MPI_Comm_get_attr(copy, key, value, flag, e)
    call check(flag .and. value == 2*big, 'a copy function')
    call MPI_Comm_set_attr(copy, key, -1_aint, e)
    call check(noted == 2*big, 'a delete function')
    call MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN, e)
    call MPI_Comm_delete_attr(copy, key, e)
    call check(e /= MPI_SUCCESS, 'a delete function that fails')

    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, key, 0_aint, e)
    call MPI_Type_set_attr(pair, key, big, e)
    call MPI_Type_dup(pair, copy, e)
    call MPI_Type_get_attr(copy, key, value, flag, e)
    call check(flag .and. value == big, 'MPI_TYPE_DUP_FN')
    call MPI_Type_free(copy, e)
    call MPI_Type_free_keyval(key, e)
  end subroutine

  subroutine handlers
    integer :: handler, win, key
    call MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
    call MPI_Win_create_errhandler(note_error, handler, e)
    call MPI_Win_set_errhandler(win, handler, e)
    call MPI_Errhandler_free(handler, e)
    call MPI_Comm_create_errhandler(note_error, handler, e)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, e)
    call MPI_Errhandler_free(handler, e)
    call MPI_Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_OTHER, e)
    call check(noted == MPI_COMM_SELF, "a predefined communicator's error handler")
    call MPI_Win_call_errhandler(win, MPI_ERR_OTHER, e)
    call check(noted == win, "a window's error handler")
    call MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, note_value, key, 0_aint, e)
    call MPI_Win_set_attr(win, key, big + 1, e)
    call MPI_Win_free(win, e)
    call check(noted == big + 1, "a window's attribute")
  end subroutine

  subroutine generalized_requests
    integer :: request, status(MPI_STATUS_SIZE)
    integer(aint), volatile :: state
    state = big + 9
    call MPI_Grequest_start(query, clear_state, cancel, state, request, e)
    call MPI_Cancel(request, e)
    call check(noted == -(big + 9), 'a cancel function')
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    call MPI_Test_cancelled(status, flag, e)
    call check(flag .and. status(MPI_TAG) == 9, 'a query function')
    call check(state == 0, 'a free function')
  end subroutine

  subroutine representations
    integer(MPI_OFFSET_KIND), parameter :: start = 0
    integer :: file, got(2)
    external :: MPI_CONVERSION_FN_NULL ! MPICH's module lacks it
    if (rank /= 0) return
    call MPI_Register_datarep('written ', MPI_CONVERSION_FN_NULL, write_scaled, extent_in_file, &
                              3_aint, e)
    call MPI_Register_datarep('read', read_scaled, MPI_CONVERSION_FN_NULL, extent_in_file, 5_aint, e)
    call check(e == MPI_SUCCESS, 'registering a representation')
    call MPI_File_open(MPI_COMM_SELF, 'numbers  ', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, &
                       file, e)
    call MPI_File_set_view(file, start, MPI_INTEGER, MPI_INTEGER, 'written', MPI_INFO_NULL, e)
    call MPI_File_write_at(file, start, [1, 2], 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_read_at(file, start, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call check(all(got == [3, 6]), 'converting what is written')
    call MPI_File_set_view(file, start, MPI_INTEGER, MPI_INTEGER, 'read', MPI_INFO_NULL, e)
    call MPI_File_read_at(file, start, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call check(all(got == [15, 30]), 'converting what is read')
    call MPI_File_close(file, e)
    call MPI_File_delete('numbers', MPI_INFO_NULL, e)
    call check(e == MPI_SUCCESS, "a file's name")
  end subroutine
end program
