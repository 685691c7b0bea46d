/* text.h - parsing of numbers and lists. */
#pragma once

#include "common/strings.h"

/* These two return true, and set `*out`, only if all of `text` is a decimal number from `min` to
 * `max`. `text` may be NULL. */
bool text_to_long(const char *text, long min, long max, long *out);
bool text_to_int(const char *text, int min, int max, int *out);
bool text_starts_with(const char *text, const char *prefix);
/* True if `word` is one of the words of `list`, which commas or spaces separate. */
bool text_has_word(const char *list, const char *word);
/* Whether a list in Open MPI's style allows a component. An empty list allows all, "a,b" only
 * those, and "^a,b" all but those. `names` has the component's names, separated by spaces or
 * semicolons, and the list may use any one of them, or the whole text. */
bool text_list_allows(const char *list, const char *names);
/* Writes lower-case hexadecimal. `out` needs room for two digits for each byte, and a NUL. */
void text_to_hex(const void *bytes, size_t length, char *out);
/* Reverses text_to_hex. Returns the number of bytes, or -1 if the text is malformed or too long. */
int text_from_hex(const char *text, void *bytes, size_t capacity);
/* Cuts the spaces and tabs off both ends, in place. */
char *text_trim(char *text);
