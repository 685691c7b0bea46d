/* strings.h - a growing list of strings, which owns copies of them. All zeros is an empty list.
 * Unless it is empty, a NULL follows the items, so that they can be given to exec. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct strings {
    char **items;
    size_t count;
};

void strings_add(struct strings *strings, const char *text);
void strings_add_all(struct strings *strings, const struct strings *more);
/* Splits `text` at any of the characters in `separators`, and adds the words that are not empty. */
void strings_add_words(struct strings *strings, const char *text, const char *separators);
/* Adds words as a shell would divide them: quotes group, a backslash protects a space or a quote,
 * and a word that starts with # ends the text. Nothing is expanded. Returns false if a quote is
 * left open. */
bool strings_add_quoted(struct strings *strings, const char *text);
void strings_free(struct strings *strings);
