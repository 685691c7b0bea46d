! Array sections that have gaps, in every sort of call. Define F08 to use mpi_f08 in place of mpi.
#ifdef F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif
program sections
#ifdef F08
  use mpi_f08
#else
  use mpi
#endif
  implicit none
  integer, parameter :: long = 40000 ! too long to be sent eagerly
  integer, asynchronous :: a(6, 5, 4), b(6, 5, 4), expected(6, 5, 4)
  integer :: rank, ranks, next, previous, i, e
  HANDLE(MPI_Comm) :: world
  HANDLE(MPI_Request) :: requests(2)

  call MPI_Init(e)
  call check(MPI_SUBARRAYS_SUPPORTED .and. MPI_ASYNC_PROTECTS_NONBLOCKING, 'the constants')
  call MPI_Comm_dup(MPI_COMM_WORLD, world, e)
  call MPI_Comm_rank(world, rank, e)
  call MPI_Comm_size(world, ranks, e)
  next = mod(rank + 1, ranks)
  previous = mod(rank + ranks - 1, ranks)
  call every_count
  call derived_datatypes
  call components
  call persistent_messages
  call reductions
  call blocks_for_each_rank
  call windows
  call files
  call mistakes
  call finish

contains

  function values(of) result(array)
    integer, intent(in) :: of
    integer :: array(6, 5, 4), k
    array = reshape([(1000 * of + k, k = 1, size(array))], shape(array))
  end function

  subroutine reset
    a = values(rank)
    b = -1
    expected = -1
  end subroutine

  subroutine compare(what)
    character(*), intent(in) :: what
    call check(all(b == expected) .and. all(a == values(rank)), what)
  end subroutine

  subroutine complete(count, what)
    integer, intent(in) :: count
    character(*), intent(in) :: what
    call MPI_Waitall(count, requests, MPI_STATUSES_IGNORE, e)
    call compare(what)
  end subroutine

  ! The two sections differ in shape, and run backwards in some dimensions.
  subroutine every_count
    integer :: theirs(6, 5, 4), flat(36), n
    theirs = values(previous)
    do n = 0, 36
      call reset
      call MPI_Irecv(b(2:5, 5:1:-2, 2:4), n, MPI_INTEGER, previous, 0, world, requests(1), e)
      call MPI_Isend(a(6:1:-2, 1:3, :), n, MPI_INTEGER, next, 0, world, requests(2), e)
      flat = reshape(theirs(6:1:-2, 1:3, :), [36])
      flat(n + 1:) = -1
      expected(2:5, 5:1:-2, 2:4) = reshape(flat, [4, 3, 3])
      call complete(2, 'part of a section')
    end do
  end subroutine

  subroutine derived_datatypes
    HANDLE(MPI_Datatype) :: pairs
    integer :: theirs(6, 5, 4), from(60), into(40)
    call reset
    call MPI_Type_vector(3, 2, 5, MPI_INTEGER, pairs, e)
    call MPI_Type_commit(pairs, e)
    call MPI_Irecv(b(2:3, :, :), 2, pairs, previous, 0, world, requests(1), e)
    call MPI_Issend(a(::2, :, :), 2, pairs, next, 0, world, requests(2), e)
    call MPI_Type_free(pairs, e)
    theirs = values(previous)
    from = reshape(theirs(::2, :, :), [60])
    into = -1
    associate (chosen => [1, 2, 6, 7, 11, 12, 13, 14, 18, 19, 23, 24])
      into(chosen) = from(chosen)
    end associate
    expected(2:3, :, :) = reshape(into, [2, 5, 4])
    call complete(2, 'a datatype with gaps, in a section with gaps')
  end subroutine

  subroutine components
    type particle
      integer :: id
      real(8) :: x
    end type
    type(particle), allocatable, asynchronous :: p(:)
    real(8), allocatable, asynchronous :: x(:)
    allocate (p(long), x(2 * long))
    p = particle(7, 0)
    x = [(i + rank, i = 1, 2 * long)]
#if __GNUC__ > 8
    ! The manual page says why this is not p%x.
    call MPI_Irecv(p(:)%x, long, MPI_REAL8, previous, 0, world, requests(1), e)
    call MPI_Isend(x(::2), long, MPI_REAL8, next, 0, world, requests(2), e)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    call check(all(p%id == 7) .and. all(p%x == x(::2) - rank + previous), 'a component')
#endif
    call MPI_Sizeof(p%x, i, e)
    call check(i == 8, 'the size of a component')
    call MPI_Sendrecv(x(2::2), long, MPI_REAL8, next, 0, p%x, long, MPI_REAL8, previous, 0, world, &
                      MPI_STATUS_IGNORE, e)
    call check(all(p%id == 7) .and. all(p%x == x(2::2) - rank + previous), 'a blocking call')
  end subroutine

  subroutine persistent_messages
    integer, asynchronous :: sent(6), got(9)
    integer :: form, round
    do form = 1, 2
      got = 0
      if (form == 1) then
        call MPI_Recv_init(got(::2), 3, MPI_INTEGER, previous, 0, world, requests(1), e)
        call MPI_Send_init(sent(::2), 3, MPI_INTEGER, next, 0, world, requests(2), e)
      else
        call MPI_Precv_init(got(::2), 1, 3_8, MPI_INTEGER, previous, 0, world, MPI_INFO_NULL, &
                            requests(1), e)
        call MPI_Psend_init(sent(::2), 3, 1_8, MPI_INTEGER, next, 0, world, MPI_INFO_NULL, &
                            requests(2), e)
      end if
      do round = 1, 2 ! an optimiser must keep the stores of each round
        sent = [1, 2, 3, 4, 5, 6] * round
        call MPI_Startall(2, requests, e)
        if (form == 2) call MPI_Pready_range(0, 2, requests(2), e)
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
        call check(all(got == [1, 0, 3, 0, 5, 0, 0, 0, 0] * round), 'a persistent message')
      end do
      call MPI_Request_free(requests(1), e)
      call MPI_Request_free(requests(2), e)
    end do
  end subroutine

  subroutine reductions
    integer :: total(6, 5, 4), round
    total = ranks * values(0) + 500 * ranks * (ranks - 1)
    call reset
    call MPI_Iallreduce(a(1, :, :), b(2, :, :), 20, MPI_INTEGER, MPI_SUM, world, requests(1), e)
    expected(2, :, :) = total(1, :, :)
    call complete(1, 'a nonblocking reduction')

    call MPI_Allreduce(a(3, :, 1), b(1:5, 1, 1), 5, MPI_INTEGER, MPI_SUM, world, e)
    expected(1:5, 1, 1) = total(3, :, 1)
    call compare('a reduction of a section into an array')

    call MPI_Allreduce_init(MPI_IN_PLACE, b(6, 1, :), 4, MPI_INTEGER, MPI_SUM, world, &
                            MPI_INFO_NULL, requests(1), e)
    do round = 1, 2
      b(6, 1, :) = round
      call MPI_Start(requests(1), e)
      expected(6, 1, :) = round * ranks
      call complete(1, 'a persistent reduction in place')
    end do
    call MPI_Request_free(requests(1), e)

    call MPI_Reduce_local(a(2, 2, :), b(6, 1, :), 4, MPI_INTEGER, MPI_SUM, e)
    expected(6, 1, :) = expected(6, 1, :) + a(2, 2, :)
    call compare('a local reduction')
  end subroutine

  subroutine blocks_for_each_rank
    integer, asynchronous :: ones(ranks), even(ranks), odd(ranks), bytes(ranks)
    HANDLE(MPI_Datatype), asynchronous :: types(ranks)
    ones = 1
    even = [(2 * i, i = 0, ranks - 1)]
    odd = even + 1
    bytes = 4 * even
    types = MPI_INTEGER
    call reset
    call MPI_Iallgatherv(a(1, 1, 1), 1, MPI_INTEGER, b(3, :, :), ones, even, MPI_INTEGER, world, &
                         requests(1), e)
    call MPI_Iallgatherv(a(2, 1, 1), 1, MPI_INTEGER, b(3, :, :), ones, odd, MPI_INTEGER, world, &
                         requests(2), e)
    b(3, 5, 4) = 9
    expected(3, :, :) = reshape([([1000 * i + 1, 1000 * i + 2], i = 0, ranks - 1)], [5, 4], &
                                [(-1, i = 1, 20)])
    expected(3, 5, 4) = 9
    call complete(2, 'two collectives and the program write to parts of one section')

    call reset
    call MPI_Ialltoallw(a(1, :, :), ones, bytes, types, b(4, :, :), ones, bytes, types, world, &
                        requests(1), e)
    expected(4, :, :) = reshape([([1000 * i + 12 * rank + 1, -1], i = 0, ranks - 1)], [5, 4], &
                                [(-1, i = 1, 20)])
    call complete(1, 'displacements in bytes')

    ! Only the root's section need have room.
    call reset
    call MPI_Igather(a(1, 1:2, 1), 2, MPI_INTEGER, b(1, :, :merge(4, 1, rank == 0)), 2, &
                     MPI_INTEGER, 0, world, requests(1), e)
    if (rank == 0) expected(1, :, :) = &
      reshape([([1000 * i + 1, 1000 * i + 7], i = 0, ranks - 1)], [5, 4], [(-1, i = 1, 20)])
    call complete(1, 'a gather')
  end subroutine

  subroutine windows
    integer, asynchronous :: memory(20)
    integer :: theirs(6, 5, 4)
    HANDLE(MPI_Win) :: win
    call reset
    theirs = values(previous)
    call MPI_Win_create(memory, 80_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, win, e)
    call MPI_Win_fence(0, win, e)
    call MPI_Put(a(1, :, :), 20, MPI_INTEGER, next, 0_8, 20, MPI_INTEGER, win, e)
    call MPI_Win_fence(0, win, e)
    call MPI_Get_accumulate(a(2, :, :), 20, MPI_INTEGER, b(1, :, :), 20, MPI_INTEGER, next, 0_8, &
                            20, MPI_INTEGER, MPI_SUM, win, e)
    call MPI_Win_fence(0, win, e)
    call MPI_Get(b(5, :, :), 20, MPI_INTEGER, next, 0_8, 20, MPI_INTEGER, win, e)
    call MPI_Win_fence(0, win, e)
    expected(1, :, :) = a(1, :, :)
    expected(5, :, :) = a(1, :, :) + a(2, :, :)
    call compare('one-sided calls')
    call check(all(memory == reshape(theirs(1, :, :) + theirs(2, :, :), [20])), 'the window')
    call MPI_Win_free(win, e)
  end subroutine

  subroutine files
    HANDLE(MPI_File) :: file
    HANDLE(MPI_Datatype) :: column
    integer(MPI_ADDRESS_KIND) :: position
    integer :: step
    call reset
    call MPI_File_open(world, 'data', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file, e)
    call MPI_File_set_view(file, 80_8 * rank, MPI_INTEGER, MPI_INTEGER, 'external32', &
                           MPI_INFO_NULL, e)
    call MPI_File_iwrite(file, a(4, :, :), 20, MPI_INTEGER, requests(1), e)
    call complete(1, 'writing')
    call MPI_File_read_at_all_begin(file, 0_8, b(2, :, :), 20, MPI_INTEGER, e)
    call MPI_File_read_at_all_end(file, b(2, :, :), MPI_STATUS_IGNORE, e)
    expected(2, :, :) = a(4, :, :)
    call compare('reading')

    ! The ranks interleave, and begin in turn. So all but the last return before any data has moved.
    call MPI_Type_create_resized(MPI_INTEGER, 0_8, 4_8 * ranks, column, e)
    call MPI_Type_commit(column, e)
    call MPI_File_set_view(file, 4_8 * rank, MPI_INTEGER, column, 'native', MPI_INFO_NULL, e)
    call MPI_Type_free(column, e)
    do step = 1, 4
      call reset
      if (rank > 0) call MPI_Recv(i, 0, MPI_INTEGER, previous, 0, world, MPI_STATUS_IGNORE, e)
      select case (step)
      case (1)
        call MPI_File_iwrite_at_all(file, 0_8, a(1, :, :), 20, MPI_INTEGER, requests(1), e)
      case (2)
        call MPI_File_read_at_all_begin(file, 0_8, b(2, :, :), 20, MPI_INTEGER, e)
        expected(2, :, :) = a(1, :, :)
      case (3)
        call MPI_File_write_at_all_begin(file, 0_8, a(3, :, :), 20, MPI_INTEGER, e)
      case (4)
        call MPI_File_iread_at_all(file, 0_8, b(4, :, :), 20, MPI_INTEGER, requests(1), e)
        expected(4, :, :) = a(3, :, :)
      end select
      if (next > 0) call MPI_Send(i, 0, MPI_INTEGER, next, 0, world, e)
      if (step == 2) call MPI_File_read_at_all_end(file, b(2, :, :), MPI_STATUS_IGNORE, e)
      if (step == 3) call MPI_File_write_at_all_end(file, a(3, :, :), MPI_STATUS_IGNORE, e)
      call complete(1, 'a file access that outlasts its call')
    end do
    call MPI_File_close(file, e)

    position = 0
    call MPI_Pack_external('external32', a(1, 1, :), 4, MPI_INTEGER, b(6, 1, :), 16_8, position, e)
    position = 0
    call MPI_Unpack_external('external32', b(6, 1, :), 16_8, position, b(5, 1, :), 4, MPI_INTEGER, e)
    call check(all(b(5, 1, :) == a(1, 1, :)), 'packing')
  end subroutine

  subroutine mistakes
    HANDLE(MPI_Win) :: win
    HANDLE(MPI_Comm) :: self
    call reset
    call MPI_Comm_dup(MPI_COMM_SELF, self, e)
    call MPI_Comm_set_errhandler(self, MPI_ERRORS_RETURN, e)
    call MPI_Irecv(b(1, :, 1), 6, MPI_INTEGER, 0, 0, self, requests(1), e)
    call check(e == MPI_ERR_BUFFER, 'a count beyond the section')
    call MPI_Irecv(b(1, :, 1), -1, MPI_INTEGER, 0, 0, self, requests(1), e)
    call check(e == MPI_ERR_COUNT, 'a negative count')
    call MPI_Iallreduce(a, b(1, :, 1), 6, MPI_INTEGER, MPI_SUM, self, requests(1), e)
    call check(e == MPI_ERR_BUFFER, 'a reduction beyond the section')
    call MPI_Iallgatherv(a, 1, MPI_INTEGER, b(1, :, 1), [1], [5], MPI_INTEGER, self, requests(1), e)
    call check(e == MPI_ERR_BUFFER, 'a displacement beyond the section')
    call MPI_Win_create(b(1, :, 1), 20_8, 4, MPI_INFO_NULL, self, win, e)
    call check(e == MPI_ERR_BUFFER, 'a window with gaps')
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN, e)
    call MPI_Iallgather(a, 2, MPI_INTEGER, b(1, 1:3, 1), 2, MPI_INTEGER, world, requests(1), e)
    call check(e == merge(MPI_SUCCESS, MPI_ERR_BUFFER, ranks == 1), 'too many blocks')
    if (ranks == 1) expected(1, 1:2, 1) = a(1:2, 1, 1)
    call complete(merge(1, 0, ranks == 1), 'what a mistake leaves')
  end subroutine
end program
