# Muster for containers, with mpirun as the entrypoint. It has two targets:
#
#   docker build -t muster .                        runs MPI programs
#   docker build -t muster-devel --target devel .   also compiles them: mpicc, mpicxx, mpifort
#
# BASE is any image with Debian's packages.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS system
# Debian's kubectl is old. For your cluster's own, leave this empty, and copy one to /usr/local/bin.
ARG KUBECTL_PACKAGE=kubernetes-client
# The host keys that the package makes would be known to anyone who has the image.
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        libdw1 libhwloc15 libpmix2 openssh-client openssh-server ${KUBECTL_PACKAGE} \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && mkdir -p /run/sshd \
    && useradd --create-home --uid 1000 --password '*' mpiuser
COPY examples/kubernetes/ssh/client.conf /etc/ssh/ssh_config.d/muster.conf
COPY examples/kubernetes/ssh/server.conf /etc/ssh/sshd_config.d/muster.conf
WORKDIR /home/mpiuser
ENTRYPOINT ["mpirun"]
CMD ["--help"]

FROM system AS compilers
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        g++ gcc gfortran libc6-dev make \
    && rm -rf /var/lib/apt/lists/*

FROM compilers AS build
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        autoconf automake libdw-dev libev-dev libfabric-dev libhwloc-dev libpmix-dev libsodium-dev \
        libtool libucx-dev pkgconf python3
COPY . /src
WORKDIR /src/build
RUN autoreconf -i .. && ../configure --quiet && make -s -j"$(nproc)" \
    && make -s install-strip DESTDIR=/staged
# Two programs with which to try a cluster.
WORKDIR /staged/usr/local/libexec/muster
RUN for name in hello_mpi ping_pong; do \
        cc -O2 -I../../include "/src/examples/$name.c" -o "$name" -L../../lib -lmpi_abi || exit; \
    done

FROM compilers AS devel
COPY --from=build /staged/usr/local /usr/local
RUN ldconfig
USER 1000:1000

FROM system AS runtime
COPY --from=build /staged/usr/local /usr/local
RUN ldconfig
# A number, so that Kubernetes can check runAsNonRoot.
USER 1000:1000
