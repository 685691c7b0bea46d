/* fuzz.h - what the libFuzzer targets share.
 * An input is a row of parts with "~~" between them, so a mutation can add or drop bytes without
 * having to mend a length. The code under test sees only the files and variables given here. */
#pragma once

#include <assert.h>
#include <setjmp.h>

#include "common/wire.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size);

/* Returns false after the last part. */
bool fuzz_take_part(struct wire_reader *input, struct wire_reader *out);
/* Returns the next byte modulo `limit`, or 0 at the end. */
int fuzz_take_choice(struct wire_reader *part, int limit);

/* These two return a block with no slack, so that ASan sees any read past it. The caller frees. */
char *fuzz_copy(const void *bytes, size_t length);
char *fuzz_copy_text(struct wire_reader part);

/* Makes the parts the only files that exist, named "0", "1" and so on. */
void fuzz_set_files(struct wire_reader parts);
void fuzz_clear_environment(void);

/* Where message_fatal goes. While it is NULL, a fatal message is a crash. */
extern jmp_buf *fuzz_on_fatal;
