/* text.h - parsing of numbers and lists, and lists of strings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* True if all of `text`, which may be NULL, is a decimal number from `least` to `most`. */
bool text_to_long(const char *text, long least, long most, long *out);
bool text_to_int(const char *text, int least, int most, int *out);
bool text_starts_with(const char *text, const char *prefix);
/* True if `word` is one of the words of `list`, which commas or spaces separate. */
bool text_has_word(const char *list, const char *word);

/* Owns its strings. Once it has any, a NULL follows them, as exec wants. */
struct strings {
    char **items;
    size_t count;
};

void strings_add(struct strings *strings, const char *text);
/* Adds each word of `text` that characters of `separators` divide. */
void strings_add_words(struct strings *strings, const char *text, const char *separators);
void strings_free(struct strings *strings);
