#include "launcher/job/help.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "common/settings.h"
#include "launcher/job/option_table.h"

enum { HELP_COLUMN = 30, WIDTH = 80 };

/* Prints the first `most` words, wrapped. Returns the column that it ends in. */
static int print_words(FILE *out, const char *text, size_t most, int column, int indent)
{
    struct strings words = { 0 };
    strings_add_words(&words, text, " ");
    for (size_t i = 0; i < words.count && i < most; i++) {
        if (column + 1 + (int)strlen(words.items[i]) > WIDTH)
            column = fprintf(out, "\n%*s", indent - 1, "") - 1;
        column += fprintf(out, " %s", words.items[i]);
    }
    strings_free(&words);
    return column;
}

static void print_option(FILE *out, const struct option_def *option, bool all)
{
    /* The short help shows two spellings if there is room, and otherwise one. */
    size_t spellings = all ? SIZE_MAX : strlen(option->spellings) < HELP_COLUMN - 8 ? 2 : 1;
    int column = print_words(out, option->spellings, spellings, fprintf(out, " "), 2);
    column = print_words(out, option->values, SIZE_MAX, column, 2);
    if (column >= HELP_COLUMN)
        column = fprintf(out, "\n") - 1;
    column += fprintf(out, "%*s", HELP_COLUMN - 1 - column, "");
    print_words(out, option->help, SIZE_MAX, column, HELP_COLUMN);
    fprintf(out, "\n");
}

void help_print(FILE *out, bool all)
{
    fprintf(out, "Usage: mpirun [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n"
                 "Options take one dash or two. See also: man mpirun\n");
    for (size_t i = 0; i < option_table_size; i++) {
        const struct option_def *option = &option_table[i];
        if (!all && option->kind != OPTION_COMMON)
            continue;
        if (option->spellings)
            print_option(out, option, all);
        else
            fprintf(out, "\n%s\n", option->help);
    }
}

/* Levenshtein's distance, computed one row at a time, or `limit` once it must be that or more. */
static size_t edit_distance(const char *a, const char *b, size_t length, size_t limit)
{
    size_t row[64];
    length = min_size(length, COUNT_OF(row) - 1);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++, least = row[0];
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = min_size(replaced, min_size(row[j], row[j - 1]) + 1);
            least = min_size(least, row[j]);
        }
        if (least >= limit)
            return limit;
    }
    return row[length];
}

int help_suggest(const char *spelling, struct cause *cause)
{
    const char *name = spelling + strspn(spelling, "-");
    /* A suggestion must differ in no more than about a third of its letters. */
    size_t nearest = min_size(strlen(name) / 3 + 2, strlen(name));
    cause_set(cause, 0, "unknown option '%s'; see mpirun --help", spelling);
    for (size_t i = 0; i < option_table_size; i++) {
        struct strings known = { 0 };
        if (option_table[i].spellings && option_table[i].kind != OPTION_REFUSED)
            strings_add_words(&known, option_table[i].spellings, " ");
        for (size_t j = 0; j < known.count; j++) {
            const char *bare = known.items[j] + strspn(known.items[j], "-");
            size_t distance = edit_distance(name, bare, strlen(bare), nearest);
            if (distance >= nearest)
                continue;
            nearest = distance;
            cause_set(cause, 0, "unknown option '%s'; did you mean %s?", spelling, known.items[j]);
        }
        strings_free(&known);
    }
    return -EINVAL;
}

void help_suggest_setting(const char *name)
{
    /* These are Open MPI's own, and as near to Muster's as a slip would be. */
    if (text_has_word("btl_ofi_provider_include btl_ofi_provider_exclude", name))
        return;
    char plain[64] = "";
    for (size_t i = 0; name[i] && i + 1 < sizeof plain; i++)
        plain[i] = (char)(name[i] == '-' ? '_' : tolower((unsigned char)name[i]));
    size_t length = strlen(plain), nearest = length < 5 ? 1 : length < 10 ? 2 : 3;
    const char *meant = NULL;
    /* Every job with a setting comes here, so the names are compared where they lie. */
    for (int i = 0; i < 2 * SETTING_COUNT; i++) {
        const char *known = i % 2 ? setting_aliases(i / 2) : setting_name(i / 2);
        for (size_t other, distance; (other = strcspn(known, " "));
             known += other + !!known[other]) {
            if (other < length + nearest && length < other + nearest &&
                (distance = edit_distance(plain, known, other, nearest)) < nearest) {
                nearest = distance;
                meant = known;
            }
        }
    }
    if (meant && (nearest || strcmp(plain, name) != 0))
        message("warning: Muster has no setting %s; did you mean %.*s?", name,
                (int)strcspn(meant, " "), meant);
}
