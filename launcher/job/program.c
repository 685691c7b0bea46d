#include "launcher/job/program.h"

#include <stdlib.h>

void program_free(struct program *program)
{
    strings_free(&program->argv);
    strings_free(&program->fork_agent);
    strings_free(&program->variables);
    free(program->directory);
    free(program->search_path);
}
