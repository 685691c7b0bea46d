#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"

bool text_to_long(const char *text, long least, long most, long *out)
{
    if (!text || !isdigit((unsigned char)text[text[0] == '-']))
        return false;
    char *end;
    errno = 0;
    long value = strtol(text, &end, 10);
    if (errno || *end || value < least || value > most)
        return false;
    *out = value;
    return true;
}

bool text_to_int(const char *text, int least, int most, int *out)
{
    long value;
    if (!text_to_long(text, least, most, &value))
        return false;
    *out = (int)value;
    return true;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_has_word(const char *list, const char *word)
{
    while (*(list += strspn(list, ", "))) {
        size_t length = strcspn(list, ", ");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
        list += length;
    }
    return false;
}

static void add_part(struct strings *strings, const char *text, size_t length)
{
    strings->items = alloc_resize(strings->items, strings->count + 2, sizeof(char *));
    strings->items[strings->count++] = alloc_format("%.*s", (int)length, text);
    strings->items[strings->count] = NULL;
}

void strings_add(struct strings *strings, const char *text)
{
    add_part(strings, text, strlen(text));
}

void strings_add_words(struct strings *strings, const char *text, const char *separators)
{
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        add_part(strings, text, length);
        text += length;
    }
}

void strings_free(struct strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (struct strings){ 0 };
}
