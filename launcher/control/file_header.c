#include "launcher/control/file_header.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

bool file_name_stays_inside(const char *name)
{
    for (const char *step = name; *step; step += strspn(step, "/")) {
        size_t length = strcspn(step, "/");
        if (length == 0 || (length == 2 && text_starts_with(step, "..")))
            return false;
        step += length;
    }
    return *name;
}

void file_header_encode(const struct file_header *header, struct buffer *out)
{
    wire_put_u32(out, header->kind);
    wire_put_u32(out, (uint32_t)header->program_number);
    wire_put_u32(out, header->mode);
    wire_put_i64(out, header->size);
    wire_put_i64(out, header->modified);
    wire_put_text(out, header->name);
    wire_put_text(out, header->digest);
    wire_put_text(out, header->job_directory);
    wire_put_text(out, header->program_directory);
}

struct file_header file_header_decode(struct wire_reader *in)
{
    struct file_header header = { .kind = (enum file_kind)wire_get_below(in, FILE_KINDS) };
    header.program_number = wire_get_below(in, INT_MAX);
    header.mode = wire_get_u32(in);
    header.size = wire_get_i64(in);
    header.modified = wire_get_i64(in);
    header.name = wire_get_text(in);
    header.digest = wire_get_text(in);
    header.job_directory = wire_get_text(in);
    header.program_directory = wire_get_text(in);
    bool is_folder_or_link = (S_ISDIR(header.mode) && header.size == 0) ||
                             (S_ISLNK(header.mode) && header.size < PATH_MAX);
    in->failed |= header.size < 0 || !file_name_stays_inside(header.name) ||
                  !(S_ISREG(header.mode) || (header.kind == FILE_DATA && is_folder_or_link));
    return header;
}
