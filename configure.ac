AC_INIT([Muster], [0.3.0])
AC_CONFIG_SRCDIR([launcher/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_LN_S
AC_CHECK_TOOLS([CXX], [g++ c++ clang++], [c++])
AC_ARG_VAR([CXX], [the C++ compiler that mpicxx runs])
AC_ARG_VAR([WRAPPER_CC], [the C compiler that mpicc runs (default: CC)])
AM_PROG_AR
LT_INIT([disable-static])
dnl Only a checkout needs Python: a tarball ships what it generates.
AM_PATH_PYTHON([3.9], [], [PYTHON=false])

AC_CHECK_HEADER([ev.h], [], [AC_MSG_ERROR([libev's header is missing; run ./bootstrap deps])])
AC_CHECK_LIB([ev], [ev_run], [:], [AC_MSG_ERROR([libev is missing; run ./bootstrap deps])])
AC_CHECK_HEADER([sodium.h], [], [AC_MSG_ERROR([libsodium's header is missing; run ./bootstrap deps])])
AC_CHECK_HEADER([hwloc.h], [], [AC_MSG_ERROR([hwloc's header is missing; run ./bootstrap deps])])
AC_CHECK_DECL([hwloc_topology_set_components], [],
              [AC_MSG_ERROR([hwloc 2.1 or later is missing; run ./bootstrap deps])], [[#include <hwloc.h>]])

dnl libdw is loaded only to read stacks. Without it, a backtrace has addresses instead of lines.
AC_CHECK_DECL([dwfl_linux_proc_attach], [have_libdw=1], [have_libdw=0], [[#include <elfutils/libdwfl.h>]])
AC_DEFINE_UNQUOTED([HAVE_LIBDW], [$have_libdw], [Whether stacks are read with libdw.])

dnl Only its headers are needed to build: the library is loaded when a job needs it.
AC_ARG_WITH([pmix], [AS_HELP_STRING([--with-pmix=DIR],
  [where OpenPMIx 4 or later is installed (default: ask pkg-config); --without-pmix leaves it out])])
pmix_libdir=
AS_CASE([$with_pmix],
  [no], [],
  [yes|''], [PMIX_CPPFLAGS=$(pkg-config --cflags-only-I pmix 2>/dev/null | sed 's/\(^\| \)-I/ -isystem /g')],
  [PMIX_CPPFLAGS="-isystem $with_pmix/include"
   pmix_libdir=$with_pmix/lib])
have_pmix=no
AS_IF([test "$with_pmix" != no], [
  saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $PMIX_CPPFLAGS"
  AC_CHECK_DECL([PMIx_server_generate_locality_string], [have_pmix=yes],
    [AS_IF([test -n "$with_pmix"], [AC_MSG_ERROR([the headers of OpenPMIx 4 or later are missing])],
       [AC_MSG_WARN([without OpenPMIx's headers, Open MPI programs will not run; see ./bootstrap deps])])],
    [[#include <pmix_server.h>]])
  CPPFLAGS=$saved_CPPFLAGS
])
AC_SUBST([PMIX_CPPFLAGS])
AC_DEFINE_UNQUOTED([PMIX_LIBDIR], ["$pmix_libdir"], [Where to look for libpmix first, if anywhere.])
AM_CONDITIONAL([HAVE_PMIX], [test $have_pmix = yes])
AC_DEFINE_UNQUOTED([HAVE_PMIX], [$(test $have_pmix = no; echo $?)], [Whether PMIx is built.])
AC_SEARCH_LIBS([dlopen], [dl])
# musl keeps makecontext, which tests/sim uses, in a library of its own.
AC_CHECK_LIB([ucontext], [makecontext], [AC_SUBST([UCONTEXT_LIBS], [-lucontext])])

dnl MUSTER_FABRIC(option, NAME, header, what shows that it is new enough, least version)
dnl As with PMIx, only the headers are needed to build.
AC_DEFUN([MUSTER_FABRIC], [
  AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1=DIR],
    [where $1 $5 or later is installed; --without-$1 leaves it out])])
  found=0
  fabric_prefix=
  AS_CASE([$with_$1], [no|yes|''], [],
    [FABRIC_CPPFLAGS="$FABRIC_CPPFLAGS -isystem $with_$1/include"
     fabric_prefix=$with_$1])
  AC_DEFINE_UNQUOTED([$2_PREFIX], ["$fabric_prefix"], [Where to look for $1 first, if anywhere.])
  AS_IF([test "$with_$1" != no], [
    saved_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $FABRIC_CPPFLAGS"
    AC_CHECK_DECL([$4], [found=1],
      [AS_IF([test -n "$with_$1"], [AC_MSG_ERROR([the headers of $1 $5 or later are missing])])],
      [[#include <$3>]])
    CPPFLAGS=$saved_CPPFLAGS
  ])
  AC_DEFINE_UNQUOTED([HAVE_$2], [$found], [Whether the transport for $1 is built.])
  AM_CONDITIONAL([HAVE_$2], [test $found = 1])
])
AS_IF([test -z "$with_libfabric" && test -d /opt/amazon/efa/include], [with_libfabric=/opt/amazon/efa])
MUSTER_FABRIC([libfabric], [LIBFABRIC], [rdma/fabric.h], [FI_HMEM], [1.9])
MUSTER_FABRIC([ucx], [UCX], [ucp/api/ucp.h], [UCP_OP_ATTR_FIELD_MEMH], [1.13])
AC_SUBST([FABRIC_CPPFLAGS])

dnl The shared libev also exports libevent's names, which libpmix would then call by mistake.
AC_MSG_CHECKING([how to link libev])
saved_LIBS=$LIBS
for EV_LIBS in '-l:libev.a -lm' '-Wl,--no-as-needed -levent_core -lev' -lev; do
  LIBS="$EV_LIBS $saved_LIBS"
  AC_LINK_IFELSE([AC_LANG_CALL([], [ev_run])], [break])
done
LIBS=$saved_LIBS
AC_MSG_RESULT([$EV_LIBS])
AS_IF([test "$have_pmix $EV_LIBS" = 'yes -lev'],
      [AC_MSG_ERROR([PMIx needs either a static libev or libevent's development files])])
AC_SUBST([EV_LIBS])

dnl Static if it can be, so that the agent runs on hosts that have only libc.
AC_MSG_CHECKING([how to link libsodium])
for SODIUM_LIBS in -l:libsodium.a -lsodium none; do
  LIBS="$SODIUM_LIBS $saved_LIBS -pthread"
  AC_LINK_IFELSE([AC_LANG_CALL([], [crypto_secretstream_xchacha20poly1305_push])], [break])
done
LIBS=$saved_LIBS
AC_MSG_RESULT([$SODIUM_LIBS])
AS_IF([test "$SODIUM_LIBS" = none],
      [AC_MSG_ERROR([libsodium 1.0.14 or later is missing; run ./bootstrap deps])])
AC_SUBST([SODIUM_LIBS])

dnl Not AC_PROG_FC: the Fortran library is written in C, and only the modules need a compiler.
AC_ARG_ENABLE([fortran], [AS_HELP_STRING([--disable-fortran], [leave out the Fortran interface])])
AC_ARG_VAR([FC], [the gfortran that builds the Fortran modules])
AC_ARG_VAR([WRAPPER_FC], [the gfortran that mpifort runs (default: FC)])
have_fortran=no
AS_IF([test "$enable_fortran" != no], [
  AC_CHECK_TOOLS([FC], [gfortran], [false])
  AC_MSG_CHECKING([for gfortran 8 or later, on a 64-bit little-endian machine])
  cat >conftest.F90 <<EOF
#if __GNUC__ < 8 || __SIZEOF_POINTER__ != 8 || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error
#endif
end
EOF
  AS_IF([$FC -fsyntax-only conftest.F90 >&AS_MESSAGE_LOG_FD 2>&1], [have_fortran=yes])
  AC_MSG_RESULT([$have_fortran])
  dnl With mpif.h, gfortran 10 and later otherwise refuse two calls with buffers of different types.
  AS_IF([$FC -fsyntax-only -fallow-argument-mismatch conftest.F90 >&AS_MESSAGE_LOG_FD 2>&1],
        [MPIFORT_FLAGS=-fallow-argument-mismatch])
  rm -f conftest.F90
])
AS_IF([test "$enable_fortran $have_fortran" = 'yes no'],
      [AC_MSG_ERROR([the Fortran interface cannot be built with FC=$FC])])
AC_SUBST([MPIFORT_FLAGS])
AC_DEFINE_UNQUOTED([HAVE_FORTRAN], [$(test $have_fortran = no; echo $?)], [Whether Fortran is built.])
AM_CONDITIONAL([HAVE_FORTRAN], [test $have_fortran = yes])

AC_ARG_ENABLE([fronts],
  [AS_HELP_STRING([--disable-fronts], [leave out the libraries with MPICH's and Open MPI's ABIs])])
dnl A callback reads a 32-bit handle from the start of a 64-bit one.
AC_C_BIGENDIAN([enable_fronts=no], [:])
AC_DEFINE_UNQUOTED([HAVE_FRONTS], [$(test "$enable_fronts" = no; echo $?)], [Whether the fronts are built.])
AM_CONDITIONAL([HAVE_FRONTS], [test "$enable_fronts" != no])

dnl Link-time optimisation lets the path of a message cross files at no cost.
AC_ARG_ENABLE([lto], [AS_HELP_STRING([--disable-lto], [do without link-time optimisation])])
AS_IF([test "$enable_lto" != no], [
  AC_MSG_CHECKING([whether $CC can use -flto=auto])
  saved_CFLAGS=$CFLAGS
  CFLAGS="$CFLAGS -flto=auto"
  AC_LINK_IFELSE([AC_LANG_PROGRAM()], [LTO_CFLAGS=-flto=auto; AC_MSG_RESULT([yes])],
                 [AC_MSG_RESULT([no])])
  dnl GCC would merge the copies of a static inline function, and then no longer inline it.
  CFLAGS="$CFLAGS -Werror -fno-ipa-icf"
  AC_LINK_IFELSE([AC_LANG_PROGRAM()], [LTO_CFLAGS="$LTO_CFLAGS -fno-ipa-icf"])
  CFLAGS=$saved_CFLAGS
])
AC_SUBST([LTO_CFLAGS])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

AC_ARG_ENABLE([assertions],
  [AS_HELP_STRING([--enable-assertions], [check internal invariants, at some cost in speed])])
AS_IF([test "$enable_assertions" = yes], [ASSERT_CPPFLAGS=-DCHECK_ASSERTIONS])
AC_SUBST([ASSERT_CPPFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
