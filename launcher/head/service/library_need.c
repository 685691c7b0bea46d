#include "launcher/head/service/library_need.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/head/service/preload.h"
#include "launcher/os/installation.h"
#include "launcher/os/process.h"

/* Other MPIs have a library of the standard ABI too, which Muster's must not hide. */
static bool is_another_mpis(const char *path)
{
    static const char mark[] = "MUSTER_";
    struct buffer file = { 0 };
    bool is_other = buffer_read_file(&file, path, (size_t)1 << 30) == 0 &&
                    !memmem(buffer_bytes(&file), buffer_length(&file), mark, strlen(mark));
    buffer_free(&file);
    return is_other;
}

/* A line is "NAME => PATH (ADDRESS)", or "NAME => not found". */
static bool names_another_mpi(char *line)
{
    char *arrow = strstr(line = text_trim(line), " => /"), *address = strrchr(line, ' ');
    if (text_starts_with(line, INSTALLATION_CORE) && arrow && address > arrow + strlen(" =>")) {
        *address = '\0';
        return is_another_mpis(arrow + strlen(" => "));
    }
    return text_starts_with(line, "libmpi.so.") || text_starts_with(line, "libmpich.so.");
}

static bool uses_another_mpi(const struct program *program, const char *word)
{
    char *path = NULL;
    struct buffer listing = { 0 };
    bool is_other = false;
    /* A command that is preloaded into a --wdir is here in mpirun's own directory. */
    if ((preload_find_command(program, word, &path) == 0 ||
         process_find(word, NULL, true, &path) == 0) &&
        process_run((char *[]){ "ldd", "--", path, NULL }, &listing) == 0)
        for (char *line; !is_other && (line = buffer_take_line(&listing));)
            is_other = names_another_mpi(line);
    buffer_free(&listing);
    free(path);
    return is_other;
}

bool library_need_is_possible(const struct job *job)
{
    enum { MAX_WORDS = 16 }; /* enough to get past wrappers such as env and numactl */
    const struct program *program = &job->sections[0].program;
    for (size_t i = 0; i < program->argv.count && i < MAX_WORDS; i++)
        if (uses_another_mpi(program, program->argv.items[i]))
            return false;
    return true;
}
