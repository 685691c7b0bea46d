! A plugin that passes each special address which the library must recognise.
subroutine run() bind(c)
  use mpi
  implicit none
  integer :: ranks, rank, total(1), absolute, requests(2), graph, sources, destinations, bytes, e
  integer, volatile :: sent(1), received(1)
  integer(MPI_ADDRESS_KIND) :: address(1)
  logical :: weighted
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)

  total = 21
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
  call check(total(1) == 21 * ranks, 'MPI_IN_PLACE')

  sent = 7
  received = 0
  call MPI_Get_address(sent, address(1), e)
  call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, e)
  call MPI_Type_commit(absolute, e)
  call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, e)
  call MPI_Bsend(MPI_BOTTOM, 1, absolute, rank, 5, MPI_COMM_WORLD, e)
  call MPI_Recv(received, 1, MPI_INTEGER, rank, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
  call MPI_Buffer_detach(address, bytes, e)
  call MPI_Type_free(absolute, e)
  call check(received(1) == 7, 'MPI_BOTTOM')
  call check(all(MPI_STATUS_IGNORE == 0), 'MPI_STATUS_IGNORE')

  call MPI_Irecv(received, 1, MPI_INTEGER, rank, 5, MPI_COMM_WORLD, requests(1), e)
  call MPI_Isend(sent, 1, MPI_INTEGER, rank, 5, MPI_COMM_WORLD, requests(2), e)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
  call check(all(MPI_STATUSES_IGNORE == 0), 'MPI_STATUSES_IGNORE')

  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [rank], MPI_UNWEIGHTED, 1, [rank], &
                                      MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, e)
  call MPI_Dist_graph_neighbors_count(graph, sources, destinations, weighted, e)
  call MPI_Comm_free(graph, e)
  call check(.not. weighted, 'MPI_UNWEIGHTED')
end subroutine
