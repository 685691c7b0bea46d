#include "common/json.h"

#include <stdbool.h>

/* Returns the length of the well-formed UTF-8 character that starts here, or 0 for ASCII and for
 * anything malformed: overlong forms, surrogates and values beyond U+10FFFF. */
static int sequence_length(const unsigned char *text)
{
    int length = *text < 0xc2 || *text > 0xf4 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    for (int i = 1; i < length; i++)
        if ((text[i] & 0xc0) != 0x80)
            return 0;
    bool is_out_of_range = length && (text[1] < (*text == 0xe0   ? 0xa0
                                                 : *text == 0xf0 ? 0x90
                                                                 : 0) ||
                                      text[1] > (*text == 0xed   ? 0x9f
                                                 : *text == 0xf4 ? 0x8f
                                                                 : 0xff));
    return is_out_of_range ? 0 : length;
}

void json_put_text(struct buffer *out, const char *lead, const char *text)
{
    buffer_printf(out, "%s%s", lead, text ? "\"" : "null");
    if (!text)
        return;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        int length = sequence_length(at);
        if (length)
            buffer_append(out, at, (size_t)length);
        else if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            buffer_printf(out, "\\u%04x", *at < 0x80 ? *at : 0xfffd);
        else
            buffer_append(out, at, 1);
        at += length ? length - 1 : 0;
    }
    buffer_printf(out, "\"");
}
