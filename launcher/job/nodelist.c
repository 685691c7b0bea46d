#include "launcher/job/nodelist.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

enum { MAX_DIGITS = 9 }; /* so that a number fits an int */

struct expansion {
    struct strings *names;
    size_t most;
    char name[256];
};

/* Advances over a number and returns it, or returns -1. */
static int take_number(const char **text)
{
    const char *start = *text;
    *text += strspn(start, "0123456789");
    return *text == start || *text - start > MAX_DIGITS ? -1 : (int)strtol(start, NULL, 10);
}

/* Expands the `rest` of one item, after the first `length` characters of the name. Returns the end
 * of the item, or NULL. */
static const char *expand(struct expansion *to, size_t length, const char *rest)
{
    size_t plain = strcspn(rest, "[],");
    if (length + plain + MAX_DIGITS >= sizeof to->name || to->names->count >= to->most)
        return NULL;
    *(char *)mempcpy(to->name + length, rest, plain) = '\0';
    length += plain;
    rest += plain;
    if (*rest != '[') {
        strings_add(to->names, to->name);
        return length && *rest != ']' ? rest : NULL;
    }
    const char *close = strchr(rest, ']'), *end = close;
    while (end && rest != close) {
        const char *first = ++rest;
        int low = take_number(&rest), high = low, width = (int)(rest - first);
        if (*rest == '-') {
            rest++;
            high = take_number(&rest);
        }
        if (low < 0 || high < low || (*rest != ',' && rest != close))
            return NULL;
        for (int n = low; end && n <= high; n++) {
            int digits = snprintf(to->name + length, MAX_DIGITS + 1, "%0*d", width, n);
            end = expand(to, length + (size_t)digits, close + 1);
        }
    }
    return end;
}

bool nodelist_expand(const char *list, size_t most, struct strings *out)
{
    struct expansion expansion = { out, most, "" };
    while ((list = expand(&expansion, 0, list)) && *list)
        list++;
    return list != NULL;
}

long nodelist_expand_counts(const char *list, int most, int *out)
{
    long total = 0;
    do {
        int count = take_number(&list), repeats = 1;
        if (text_starts_with(list, "(x")) {
            list += 2;
            repeats = take_number(&list);
            if (*list++ != ')')
                return -1;
        }
        if (count < 0 || repeats < 1 || (*list && *list != ','))
            return -1;
        for (long i = total; i < total + repeats && i < most; i++)
            out[i] = count;
        total += repeats;
    } while (*list++);
    return total;
}
