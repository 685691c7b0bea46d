AUDIT_FILES = \
	audit/audit.c \
	audit/freestanding.h \
	audit/location.h \
	audit/names.c audit/names.h \
	audit/object.c audit/object.h

auditdir = $(libdir)/muster
audit_DATA = libmuster_audit.so
stage/stamp: $(audit_DATA)

# It has no libc (audit/freestanding.h), so it cannot be instrumented. Automake and libtool would
# give CFLAGS the last word.
libmuster_audit.so: $(AUDIT_FILES)
	$(AM_V_CCLD)$(CC) -std=gnu11 -D_GNU_SOURCE -I$(srcdir) $(WARNINGS) $(CPPFLAGS) \
	    $(filter-out -fsanitize% -fprofile% --coverage -pg,$(CFLAGS) $(LDFLAGS)) \
	    -ffreestanding -fno-stack-protector -fvisibility=hidden -fPIC -shared -nostdlib \
	    $(filter %.c,$^) -Wl,-z,defs -Wl,--as-needed -lc -o $@

# An agent finds the folder from its own place, since an installation may be moved.
%/agent/swap.lo %/muster_info.o: AM_CPPFLAGS += \
	-DBIN_TO_LIB="\"$$(realpath -ms --relative-to='$(bindir)' '$(libdir)')\""
launcher/agent/swap.lo tools/muster_info.o: Makefile

CLEANFILES += $(audit_DATA)
EXTRA_DIST += $(AUDIT_FILES)
