#include "common/strings.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"

static void add_substring(struct strings *strings, const char *text, size_t length)
{
    /* The capacity is implicit: it doubles whenever the count is a power of two. */
    if (!(strings->count & (strings->count - 1)))
        strings->items = alloc_resize(strings->items, 2 * strings->count + 2, sizeof(char *));
    strings->items[strings->count++] = alloc_format("%.*s", (int)length, text);
    strings->items[strings->count] = NULL;
}

void strings_add(struct strings *strings, const char *text)
{
    add_substring(strings, text, strlen(text));
}

void strings_add_all(struct strings *strings, const struct strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        strings_add(strings, more->items[i]);
}

void strings_add_words(struct strings *strings, const char *text, const char *separators)
{
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        add_substring(strings, text, length);
        text += length;
    }
}

bool strings_add_quoted(struct strings *strings, const char *text)
{
    char *word = alloc_zeroed(strlen(text) + 1, 1), quote = '\0';
    while (*(text += strspn(text, " \t\n")) && *text != '#') {
        size_t length = 0;
        for (; *text && (quote || !strchr(" \t\n", *text)); text++) {
            if (*text == '\\' && quote != '\'' && text[1] &&
                strchr(quote ? "\"\\" : " \"'\\#", text[1]))
                word[length++] = *++text;
            else if (*text == quote)
                quote = '\0';
            else if (!quote && (*text == '"' || *text == '\''))
                quote = *text;
            else
                word[length++] = *text;
        }
        add_substring(strings, word, length);
    }
    free(word);
    return !quote;
}

void strings_free(struct strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (struct strings){ 0 };
}
