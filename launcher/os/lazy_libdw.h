/* lazy_libdw.h - elfutils' libdw, which is loaded only by a child of the agent that reads stacks.
 * Include it only if HAVE_LIBDW. */
#pragma once

#include <elfutils/libdwfl.h>

#include "common/cause.h"

/* clang-format off */
#define LIBDW_CALLS(X)                                                                             \
    X(dwarf_attr) X(dwarf_attr_integrate) X(dwarf_diename) X(dwarf_filesrc) X(dwarf_formstring)    \
    X(dwarf_formudata) X(dwarf_getscopes) X(dwarf_getscopes_die) X(dwarf_getsrc_die)               \
    X(dwarf_getsrcfiles) X(dwarf_haspc) X(dwarf_lineno) X(dwarf_linesrc) X(dwarf_tag)              \
    X(dwfl_addrmodule) X(dwfl_begin) X(dwfl_end) X(dwfl_frame_pc) X(dwfl_getthread_frames)         \
    X(dwfl_linux_proc_attach) X(dwfl_linux_proc_find_elf) X(dwfl_linux_proc_report)                \
    X(dwfl_module_addrname) X(dwfl_module_getelf) X(dwfl_module_info) X(dwfl_module_nextcu)        \
    X(dwfl_report_elf) X(dwfl_report_end) X(dwfl_standard_find_debuginfo)
/* clang-format on */

#define LIBDW_POINTER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
extern struct libdw_calls {
    LIBDW_CALLS(LIBDW_POINTER)
} libdw;

/* Fills in `libdw`, unless it has already. Returns 0 or -errno. */
int lazy_libdw_load(struct cause *cause);
