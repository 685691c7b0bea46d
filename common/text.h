/* text.h - parsing of numbers and lists, and lists of strings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* True if all of `text`, which may be NULL, is a decimal number from `min` to `max`. */
bool text_to_long(const char *text, long min, long max, long *out);
bool text_to_int(const char *text, int min, int max, int *out);
bool text_starts_with(const char *text, const char *prefix);
/* True if `word` is one of the words of `list`, which commas or spaces separate. */
bool text_has_word(const char *list, const char *word);
/* Open MPI's lists: empty allows everything, "a,b" only those, and "^a,b" all but those. Any of
 * `names`, which spaces or semicolons separate, may stand for the thing in question. */
bool text_list_allows(const char *list, const char *names);
/* `out` needs room for two digits a byte, and a NUL. */
void text_to_hex(const void *bytes, size_t length, char *out);
/* Returns the number of bytes, or -1 if the text is malformed or too long. */
int text_from_hex(const char *text, void *bytes, size_t capacity);
/* Cuts the spaces and tabs off both ends, in place. */
char *text_trim(char *text);

/* Owns its strings. Once it has any, a NULL follows them, as exec wants. */
struct strings {
    char **items;
    size_t count;
};

void strings_add(struct strings *strings, const char *text);
void strings_add_all(struct strings *strings, const struct strings *more);
/* Adds each word of `text` that characters of `separators` divide. */
void strings_add_words(struct strings *strings, const char *text, const char *separators);
/* Adds words as a shell would divide them: quotes group, a backslash protects a space or a quote,
 * and a word that starts with # ends the text. Nothing is expanded. False if a quote is left open.
 */
bool strings_add_quoted(struct strings *strings, const char *text);
void strings_free(struct strings *strings);
