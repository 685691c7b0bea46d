AC_INIT([Muster], [0.1.0])
AC_CONFIG_SRCDIR([launcher/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_LN_S
AC_CHECK_TOOLS([CXX], [g++ c++ clang++], [c++])
AC_ARG_VAR([CXX], [the C++ compiler that mpicxx runs])
AM_PROG_AR
LT_INIT([disable-static])
dnl Only a checkout needs Python: a tarball ships what it generates.
AM_PATH_PYTHON([3.9], [], [PYTHON=false])

AC_CHECK_HEADER([ev.h], [], [AC_MSG_ERROR([libev's header is missing; run ./bootstrap deps])])
AC_CHECK_LIB([ev], [ev_run], [:], [AC_MSG_ERROR([libev is missing; run ./bootstrap deps])])
AC_CHECK_HEADER([hwloc.h], [], [AC_MSG_ERROR([hwloc's header is missing; run ./bootstrap deps])])
AC_CHECK_LIB([hwloc], [hwloc_topology_set_components], [:],
             [AC_MSG_ERROR([hwloc 2.1 or later is missing; run ./bootstrap deps])])

dnl Link-time optimisation lets the path of a message cross files at no cost.
AC_ARG_ENABLE([lto], [AS_HELP_STRING([--disable-lto], [do without link-time optimisation])])
AS_IF([test "$enable_lto" != no], [
  AC_MSG_CHECKING([whether $CC can use -flto=auto])
  saved_CFLAGS=$CFLAGS
  CFLAGS="$CFLAGS -flto=auto"
  AC_LINK_IFELSE([AC_LANG_PROGRAM()], [LTO_CFLAGS=-flto=auto; AC_MSG_RESULT([yes])],
                 [AC_MSG_RESULT([no])])
  CFLAGS=$saved_CFLAGS
])
AC_SUBST([LTO_CFLAGS])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
