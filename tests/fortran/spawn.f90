! Spawning, ports and names. The program starts copies of itself, which send back their arguments.
program spawn
  use mpi
  implicit none
  character(500) :: commands(2), line
  character(12) :: arguments(2, 3)
  character(MPI_MAX_PORT_NAME) :: port, found
  integer :: parent, children, link, rank, codes(2), infos(2), i, e

  call MPI_Init(e)
  call MPI_Comm_get_parent(parent, e)
  if (parent /= MPI_COMM_NULL) then
    call be_a_child
    stop
  end if
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call get_command_argument(0, line)
  commands = '  '//trim(line)
  infos = MPI_INFO_NULL
  arguments = reshape([character(12) :: ' one two ', 'three', 'four', '', '', 'unread'], [2, 3])

  codes = -1
  call MPI_Comm_spawn(commands(1), arguments(1, :), 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, &
                      codes, e)
  call check(all(codes == MPI_SUCCESS), 'the error codes')
  call expect(['<one two><four>', '<one two><four>'])
  call MPI_Comm_spawn(commands(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, &
                      MPI_ERRCODES_IGNORE, e)
  call expect([' '])
  ! The count is significant only at the root.
  call MPI_Comm_spawn_multiple(merge(2, huge(0), rank == 0), commands, arguments, [1, 1], infos, 0, &
                               MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, e)
  call expect(['<one two><four>', '<three>        '])

  call MPI_Comm_spawn_multiple(2, commands, MPI_ARGVS_NULL, [1, 1], infos, 0, MPI_COMM_WORLD, &
                               children, codes, e)
  call expect([' ', ' '])

  if (rank == 0) then
    call MPI_Open_port(MPI_INFO_NULL, port, e)
    call MPI_Publish_name(' service ', MPI_INFO_NULL, port, e)
  end if
  call MPI_Barrier(MPI_COMM_WORLD, e)
  call MPI_Lookup_name('service', MPI_INFO_NULL, found, e)
  if (rank == 0) call check(found == port .and. port /= '', 'a published name')
  call MPI_Comm_size(MPI_COMM_WORLD, i, e)
  if (rank == 0 .and. i > 1) call MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, link, e)
  if (rank == 1) call MPI_Comm_connect(' '//found, MPI_INFO_NULL, 0, MPI_COMM_SELF, link, e)
  if (rank < 2 .and. i > 1) call MPI_Comm_disconnect(link, e)
  call MPI_Barrier(MPI_COMM_WORLD, e)
  if (rank == 0) then
    call MPI_Unpublish_name('service', MPI_INFO_NULL, port, e)
    call MPI_Close_port(port, e)
  end if
  call finish

contains

  subroutine expect(lines)
    character(*), intent(in) :: lines(:)
    do i = 1, merge(size(lines), 0, rank == 0)
      call MPI_Recv(line, len(line), MPI_CHARACTER, i - 1, 0, children, MPI_STATUS_IGNORE, e)
      call check(line == lines(i), 'a child has the arguments '//trim(line))
    end do
    call MPI_Comm_disconnect(children, e)
  end subroutine

  subroutine be_a_child
    integer :: length
    line = ''
    do i = 1, command_argument_count()
      call get_command_argument(i, found, length)
      line = trim(line)//'<'//found(:length)//'>'
    end do
    call MPI_Send(line, len(line), MPI_CHARACTER, 0, 0, parent, e)
    call MPI_Comm_disconnect(parent, e)
    call MPI_Finalize(e)
  end subroutine
end program
