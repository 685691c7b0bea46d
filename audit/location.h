/* location.h - where the audit library is installed, for it and for the agent that looks for it. */
#pragma once

/* This folder is in $libdir, and holds the fronts too. */
#define AUDIT_FOLDER "muster"
#define AUDIT_FILE "libmuster_audit.so"

/* glibc skips, without a word, an entry of LD_AUDIT that is longer than this. */
enum { AUDIT_MAX_PATH = 254 };
