/* symbols.h - puts a stack into words, with a line for each function.
 *
 * Whatever cannot be read is left out, down to a file and an address. Files stay open and answers
 * are kept until the process ends, so read them only in a child that is soon to exit. */
#pragma once

#include "common/buffer.h"
#include "common/stack.h"

enum symbols_source {
    SYMBOLS_FROM_STACK,  /* It opens no file. */
    SYMBOLS_FROM_TABLES, /* The files' symbol tables give names. */
    SYMBOLS_FROM_DWARF,  /* Debug information adds lines and inlined functions, perhaps slowly. */
};

/* Appends the lines, each after a newline. They end with `main`, and say a recursion only once. */
void symbols_describe(const struct stack *stack, enum symbols_source source, struct buffer *out);
