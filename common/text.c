#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool text_to_long(const char *text, long min, long max, long *out)
{
    if (!text || !isdigit((unsigned char)text[text[0] == '-']))
        return false;
    char *end;
    errno = 0;
    long value = strtol(text, &end, 10);
    if (errno || *end || value < min || value > max)
        return false;
    *out = value;
    return true;
}

bool text_to_int(const char *text, int min, int max, int *out)
{
    long value;
    if (!text_to_long(text, min, max, &value))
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

bool text_list_allows(const char *list, const char *names)
{
    bool excludes = *list == '^', listed = text_has_word(list + excludes, names);
    struct strings words = { 0 };
    strings_add_words(&words, names, " ;");
    for (size_t i = 0; i < words.count; i++)
        listed |= text_has_word(list + excludes, words.items[i]);
    strings_free(&words);
    return !*list || listed != excludes;
}

static const char hex_digits[] = "0123456789abcdef";

void text_to_hex(const void *bytes, size_t length, char *out)
{
    for (const unsigned char *byte = bytes; length--; byte++) {
        *out++ = hex_digits[*byte >> 4];
        *out++ = hex_digits[*byte & 15];
    }
    *out = '\0';
}

int text_from_hex(const char *text, void *bytes, size_t capacity)
{
    size_t length = strspn(text, hex_digits) / 2;
    if (text[2 * length] || length > capacity)
        return -1;
    for (size_t i = 0; i < length; i++)
        ((unsigned char *)bytes)[i] =
            (unsigned char)strtol((char[]){ text[2 * i], text[2 * i + 1], '\0' }, NULL, 16);
    return (int)length;
}

char *text_trim(char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length && isblank((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}
