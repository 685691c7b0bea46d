#include "pmi/pmi1_line.h"

#include <string.h>

#include "common/text.h"

void pmi1_line_parse(char *text, struct pmi1_line *out)
{
    out->count = 0;
    while (text && out->count < PMI1_MAX_FIELDS) {
        char *value = strsep(&text, text_starts_with(text, "value=") ? "" : " ");
        const char *key = strsep(&value, "=");
        if (!value)
            continue;
        out->fields[out->count].key = key;
        out->fields[out->count++].value = value;
    }
}

const char *pmi1_line_get(const struct pmi1_line *line, const char *key)
{
    for (int i = 0; i < line->count; i++)
        if (strcmp(line->fields[i].key, key) == 0)
            return line->fields[i].value;
    return "";
}
