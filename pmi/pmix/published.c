#include "pmi/pmix/published.h"

#include "common/alloc.h"
#include "pmi/request.h"

/* Returns 0 unless the type is that of a number. */
static size_t number_size(long type)
{
    static const unsigned char sizes[] = {
        [PMIX_BOOL] = sizeof(bool),
        [PMIX_BYTE] = 1,
        [PMIX_SIZE] = sizeof(size_t),
        [PMIX_PID] = sizeof(pid_t),
        [PMIX_INT] = sizeof(int),
        [PMIX_UINT] = sizeof(int),
        [PMIX_INT8] = 1,
        [PMIX_UINT8] = 1,
        [PMIX_INT16] = 2,
        [PMIX_UINT16] = 2,
        [PMIX_INT32] = 4,
        [PMIX_UINT32] = 4,
        [PMIX_INT64] = 8,
        [PMIX_UINT64] = 8,
        [PMIX_FLOAT] = sizeof(float),
        [PMIX_DOUBLE] = sizeof(double),
    };
    return type >= 0 && (size_t)type < COUNT_OF(sizes) ? sizes[type] : 0;
}

bool published_encode(const pmix_value_t *value, struct buffer *out)
{
    char *text;
    if (value->type == PMIX_STRING) {
        text = alloc_format(PUBLISHED_STRING "%s", value->data.string ? value->data.string : "");
    } else {
        bool is_bytes = value->type == PMIX_BYTE_OBJECT;
        size_t length = is_bytes ? value->data.bo.size : number_size(value->type);
        if (!is_bytes && !length)
            return false;
        char *hex = alloc_zeroed(length + 1, 2);
        text_to_hex(is_bytes ? value->data.bo.bytes : (const char *)&value->data, length, hex);
        text = alloc_format("%d:%s", value->type, hex);
        free(hex);
    }
    wire_put_text(out, text);
    free(text);
    return true;
}

bool published_decode(const char *text, pmix_value_t *out)
{
    if (text_starts_with(text, PUBLISHED_STRING)) {
        *out = OPENPMIX_VALUE(STRING, string, alloc_format("%s", text + 1));
        return true;
    }
    char *hex;
    long type = strtol(text, &hex, 10);
    *out = (pmix_value_t){ .type = PMIX_UNDEF };
    if (*hex++ != ':' || (type != PMIX_BYTE_OBJECT && !number_size(type)))
        return false;
    out->type = (pmix_data_type_t)type;
    if (type != PMIX_BYTE_OBJECT)
        return text_from_hex(hex, &out->data, number_size(type)) > 0;
    out->data.bo.size = strlen(hex) / 2;
    out->data.bo.bytes = alloc_zeroed(out->data.bo.size + 1, 1);
    return text_from_hex(hex, out->data.bo.bytes, out->data.bo.size) >= 0;
}

void published_free(pmix_value_t *value)
{
    if (value->type == PMIX_STRING)
        free(value->data.string);
    else if (value->type == PMIX_BYTE_OBJECT)
        free(value->data.bo.bytes);
}
