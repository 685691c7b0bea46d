! Solves the heat equation, u_t = u_xx, on a rod whose ends are held at zero, by explicit steps.
! Each rank owns a segment of the rod, and exchanges its end points with its neighbours.
! The exact solution is known, so the program checks its answer.
!
!     mpifort -O2 heat.f90 -o heat && mpirun -np 4 ./heat
program heat
  use mpi
  implicit none
  integer, parameter :: points = 199, steps = 2000
  real(8), parameter :: pi = acos(-1d0), dx = 1d0/(points + 1), dt = 0.4d0*dx**2
  real(8), allocatable :: u(:), start(:)
  real(8) :: error
  integer :: ranks, rank, rod, left, right, first, last, i, ierror

  call MPI_Init(ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  if (ranks > points) error stop 'there are more ranks than points'
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.false.], .true., rod, ierror)
  call MPI_Comm_rank(rod, rank, ierror)
  call MPI_Cart_shift(rod, 0, 1, left, right, ierror)

  ! The halo point at each end of the segment holds the rod's boundary or a neighbour's value.
  first = rank*points/ranks + 1
  last = (rank + 1)*points/ranks
  start = [(sin(pi*i*dx), i=first, last)]
  allocate (u(first - 1:last + 1), source=[0d0, start, 0d0])

  do i = 1, steps
    call shift(u(last), right, u(first - 1), left)
    call shift(u(first), left, u(last + 1), right)
    u(first:last) = u(first:last) + &
                    dt/dx**2*(u(first - 1:last - 1) - 2*u(first:last) + u(first + 1:last + 1))
  end do

  error = maxval(abs(u(first:last) - start*exp(-pi**2*steps*dt)))
  call MPI_Allreduce(MPI_IN_PLACE, error, 1, MPI_DOUBLE_PRECISION, MPI_MAX, rod, ierror)
  if (rank == 0) print '(a, i0, a, es8.2)', 'After ', steps, ' steps the largest error is ', error
  deallocate (u, start)
  call MPI_Comm_free(rod, ierror)
  call MPI_Finalize(ierror)
  if (error > 1d-5) error stop 'that is too large'

contains

  subroutine shift(sent, dest, received, source)
    real(8), intent(in) :: sent
    real(8), intent(inout) :: received
    integer, intent(in) :: dest, source
    call MPI_Sendrecv(sent, 1, MPI_DOUBLE_PRECISION, dest, 0, received, 1, MPI_DOUBLE_PRECISION, &
                      source, 0, rod, MPI_STATUS_IGNORE, ierror)
  end subroutine
end program
