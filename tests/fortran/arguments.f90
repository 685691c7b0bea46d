! Each kind of argument that Fortran passes differently from C, through the module.
program arguments
  use mpi
  use, intrinsic :: iso_c_binding
  implicit none
  integer, parameter :: world = MPI_COMM_WORLD, aint = MPI_ADDRESS_KIND
  integer :: rank, ranks, left, right, provided, e
  logical :: flag

  call MPI_Initialized(flag, e)
  call check(.not. flag, 'not yet initialized')
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, e)
  call MPI_Comm_rank(world, rank, e)
  call PMPI_Comm_size(world, ranks, e)
  call MPI_Pcontrol(1)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  call strings
  call requests
  call datatypes
  call topologies
  call memory
  call check(all(MPI_STATUS_IGNORE == 0) .and. all(MPI_STATUSES_IGNORE == 0), 'ignored statuses')
  call finish

contains

  subroutine strings
    character(MPI_MAX_OBJECT_NAME) :: name
    character(8) :: value
    integer :: info, length
    name = repeat('x', len(name))
    call MPI_Comm_set_name(world, 'a name   ', e)
    call MPI_Comm_get_name(world, name, length, e)
    call check(name == 'a name' .and. length == 6, 'blank padding')

    call MPI_Info_create(info, e)
    call MPI_Info_set(info, '  key ', ' a value  ', e)
    call MPI_Info_get(info, 'key', 3, value, flag, e)
    call check(flag .and. value == 'a v', 'a value that is trimmed, then cut short')
    call MPI_Info_get(info, 'other', 8, value, flag, e)
    call check(.not. flag .and. value == 'a v', 'a missing key leaves the value alone')
    call MPI_Info_free(info, e)
    call check(info == MPI_INFO_NULL, 'a freed handle')
  end subroutine

  subroutine requests
    integer, parameter :: many = 100
    integer :: list(many), indices(many), statuses(MPI_STATUS_SIZE, many), i, n
    integer, asynchronous :: got(many)
    do i = 1, many
      call MPI_Irecv(got(i), 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, list(i), e)
    end do
    call MPI_Testany(many, list, i, flag, MPI_STATUS_IGNORE, e)
    call check(.not. flag .and. i == MPI_UNDEFINED, 'no index')
    call MPI_Send(-1, 1, MPI_INTEGER, 0, 1, MPI_COMM_SELF, e)
    call MPI_Waitany(many, list, i, MPI_STATUS_IGNORE, e)
    call check(i == 1 .and. list(1) == MPI_REQUEST_NULL, 'an index')
    call MPI_Send(-3, 1, MPI_INTEGER, 0, 3, MPI_COMM_SELF, e)
    call MPI_Waitsome(3, list, n, indices, MPI_STATUSES_IGNORE, e)
    call check(n == 1 .and. indices(1) == 3, 'indices')
    do i = 2, many
      if (i /= 3) call MPI_Send(-i, 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, e)
    end do
    call MPI_Waitall(many, list, statuses, e)
    call MPI_F_sync_reg(got)
    call check(all(got == [(-i, i=1, many)]) .and. all(list == MPI_REQUEST_NULL), 'many requests')
    call check(statuses(MPI_TAG, many) == many, 'statuses')
    call MPI_Testsome(many, list, n, indices, statuses, e)
    call check(n == MPI_UNDEFINED, 'no active request')
  end subroutine

  subroutine datatypes
    integer, volatile :: number
    real(8), volatile :: reals(4)
    integer :: both, integers(3), types(3), bytes, i, sent(ranks), got(ranks)
    integer(aint) :: at(2)
    call MPI_Sizeof(reals, bytes, e)
    call check(bytes == 8, 'MPI_Sizeof an array')
    call MPI_Sizeof(1_2, bytes, e)
    call check(bytes == 2, 'MPI_Sizeof a scalar')

    call MPI_Get_address(number, at(1), e)
    call MPI_Get_address(reals, at(2), e)
    call check(MPI_Aint_add(at(1), MPI_Aint_diff(at(2), at(1))) == at(2), 'address arithmetic')
    call MPI_Type_create_struct(2, [1, 4], at, [MPI_INTEGER, MPI_REAL8], both, e)
    call MPI_Type_commit(both, e)
    number = rank + 1
    reals = rank + 2
    call MPI_Bcast(MPI_BOTTOM, 1, both, 0, world, e)
    call check(number == 1 .and. all(nint(reals) == 2), 'MPI_BOTTOM')
    types = -1
    call MPI_Type_get_contents(both, 3, 2, 2, integers, at, types, e)
    call check(all(types == [MPI_INTEGER, MPI_REAL8, -1]), 'datatypes that are returned')
    call MPI_Type_free(both, e)

    associate (ones => [(1, i=1, ranks)], places => [(4*i, i=0, ranks - 1)], &
               each => [(MPI_INTEGER, i=1, ranks)])
      sent = rank
      call MPI_Alltoallw(sent, ones, places, each, got, ones, places, each, world, e)
      call check(all(got == places/4), 'a datatype for each rank')
      call MPI_Alltoallw(MPI_IN_PLACE, [0], [0], [0], got, ones, places, each, world, e)
      call check(all(got == rank), 'no datatypes to send with MPI_IN_PLACE')
    end associate
  end subroutine

  subroutine topologies
    integer :: comm, group, few, sizes(2), at(2), got(4), in, out
    logical :: periods(2)
    call MPI_Cart_create(world, 2, [ranks, 1], [.true., .false.], .false., comm, e)
    call MPI_Cart_get(comm, 2, sizes, periods, at, e)
    call check(all(periods .eqv. [.true., .false.]), 'an array of LOGICALs')
    got = -1
    call MPI_Neighbor_alltoallw([rank], [1, 1, 1, 1], [0_aint, 0_aint, 0_aint, 0_aint], &
                                spread(MPI_INTEGER, 1, 4), got, [1, 1, 1, 1], 4_aint*[0, 1, 2, 3], &
                                spread(MPI_INTEGER, 1, 4), comm, e)
    call check(all(got == [left, right, -1, -1]), 'a datatype for each neighbour')
    call MPI_Comm_free(comm, e)

    call MPI_Dist_graph_create_adjacent(world, 1, [left], MPI_UNWEIGHTED, 1, [right], &
                                        MPI_UNWEIGHTED, MPI_INFO_NULL, .false., comm, e)
    call MPI_Dist_graph_neighbors_count(comm, in, out, flag, e)
    call check(.not. flag, 'MPI_UNWEIGHTED')
    call MPI_Neighbor_alltoallw(right, [1], [0_aint], [MPI_INTEGER], got, [1], [0_aint], &
                                [MPI_INTEGER], comm, e)
    call check(got(1) == rank, 'neighbours in a graph')
    call MPI_Comm_free(comm, e)
    call MPI_Dist_graph_create_adjacent(world, 0, [0], MPI_WEIGHTS_EMPTY, 0, [0], &
                                        MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, .false., comm, e)
    call MPI_Dist_graph_neighbors_count(comm, in, out, flag, e)
    call check(flag, 'MPI_WEIGHTS_EMPTY')
    call MPI_Comm_free(comm, e)

    call MPI_Comm_group(world, group, e)
    call MPI_Group_range_incl(group, 1, reshape([0, ranks - 1, 2], [3, 1]), few, e)
    call MPI_Group_size(few, in, e)
    call check(in == (ranks + 1)/2, 'ranges')
    call MPI_Group_free(few, e)
    call MPI_Group_free(group, e)
  end subroutine

  subroutine memory
    type(c_ptr) :: pointer
    integer, pointer, volatile :: cell
    integer(aint) :: address, value
    integer :: win, unit, host, here
    call MPI_Alloc_mem(4_aint, MPI_INFO_NULL, pointer, e)
    call c_f_pointer(pointer, cell)
    cell = 1
    call MPI_Free_mem(cell, e)

    call MPI_Win_allocate(8_aint, 4, MPI_INFO_NULL, world, address, win, e)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, flag, e)
    call check(value == address, 'MPI_WIN_BASE')
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, flag, e)
    call check(value == 8, 'MPI_WIN_SIZE')
    call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, value, flag, e)
    call check(value == 4, 'MPI_WIN_DISP_UNIT')
    call MPI_Win_free(win, e)

    call MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, host, e)
    call MPI_Comm_rank(host, here, e)
    call MPI_Win_allocate_shared(4_aint, 4, MPI_INFO_NULL, host, pointer, win, e)
    call c_f_pointer(pointer, cell)
    cell = here + 1
    call MPI_Win_fence(0, win, e)
    call MPI_Win_shared_query(win, 0, value, unit, pointer, e)
    call c_f_pointer(pointer, cell)
    call check(cell == 1, 'a TYPE(C_PTR) into shared memory')
    call MPI_Win_free(win, e)
    call MPI_Comm_free(host, e)
  end subroutine
end program
