#include "launcher/job/variables.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"

int variables_set(struct strings *list, const char *name, const char *value, struct cause *cause)
{
    char *assignment = alloc_format("%s=%s", name, value);
    int rc = variables_add(list, assignment, cause);
    free(assignment);
    return rc;
}

int variables_add(struct strings *list, const char *text, struct cause *cause)
{
    size_t length = strcspn(text, "=");
    if (length == 0)
        return cause_set(cause, -EINVAL, "a variable's name is empty");
    if (text[length]) {
        strings_add(list, text);
        return 0;
    }
    bool is_prefix = text[length - 1] == '*';
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, text, length - is_prefix) == 0 &&
            (is_prefix || (*variable)[length] == '='))
            strings_add(list, *variable);
    return 0;
}

int variables_add_defaults(struct strings *list, const char *items, const char *separators,
                           struct cause *cause)
{
    struct strings words = { 0 }, joined = { 0 };
    strings_add_words(&words, items, separators);
    int rc = 0;
    for (size_t i = 0; i < words.count && rc == 0; i++)
        rc = variables_add(&joined, words.items[i], cause);
    strings_add_all(&joined, list);
    strings_free(list);
    *list = joined;
    strings_free(&words);
    return rc;
}
