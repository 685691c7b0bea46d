/* Very many objects of each kind. If a call searched all the others, a case would take many
 * minutes, and so exceed the test's time limit. */
#include "harness.h"

enum { MANY = 200000, REGIONS = 3 * MANY };

/* Visits every index once, in an order that is far from that of creation. */
static int scattered(int i, int count)
{
    return (int)(i * 7919L % count);
}

static int keys[MANY], deletions;

static int count_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    CHECK(*(int *)value == key);
    deletions++;
    return MPI_SUCCESS;
}

static bool has_attribute(MPI_Comm comm, int i)
{
    int *value, found;
    MPI_Comm_get_attr(comm, keys[i], &value, &found);
    CHECK(!found || value == &keys[i]);
    return found;
}

static void attributes(void)
{
    MPI_Comm comm, copy;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    for (int i = 0; i < MANY; i++) {
        MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, &keys[i], NULL);
        MPI_Comm_set_attr(comm, keys[i], &keys[i]);
    }
    MPI_Comm_dup(comm, &copy);
    for (int i = 0; i < MANY; i += 2)
        MPI_Comm_delete_attr(comm, keys[scattered(i, MANY)]);
    for (int i = 0; i < MANY; i++) {
        CHECK(has_attribute(comm, i) == i % 2 && has_attribute(copy, i));
        MPI_Comm_free_keyval(&(int){ keys[i] });
    }
    MPI_Comm_free(&comm);
    MPI_Comm_free(&copy);
    CHECK(deletions == 2 * MANY);
}

static void one_key_on_many_owners(void)
{
    static MPI_Datatype types[MANY];
    int key, found;
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL);
    for (int i = 0; i < MANY; i++) {
        MPI_Type_dup(MPI_INT, &types[i]);
        MPI_Type_set_attr(types[i], key, &types[i]);
    }
    for (int i = 0; i < MANY; i++) {
        MPI_Datatype *type = &types[scattered(i, MANY)], *value;
        MPI_Type_get_attr(*type, key, &value, &found);
        CHECK(found && value == type);
        MPI_Type_free(type);
    }
    MPI_Type_free_keyval(&key);
}

static int put_in_own(MPI_Win win, int value, int *cell)
{
    MPI_Aint address;
    MPI_Get_address(cell, &address);
    MPI_Put(&value, 1, MPI_INT, 0, address, 1, MPI_INT, win);
    return MPI_Win_flush(0, win);
}

static void attached_regions(void)
{
    static int cells[REGIONS];
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < REGIONS; i++)
        CHECK(MPI_Win_attach(win, &cells[i], sizeof(int)) == MPI_SUCCESS);
    for (int i = REGIONS - 2; i >= 0; i -= 2)
        CHECK(MPI_Win_detach(win, &cells[i]) == MPI_SUCCESS);
    for (int i = 0; i < MANY; i++) {
        int at = scattered(i, REGIONS);
        FAILS(put_in_own(win, 1, &cells[at]), at % 2 ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
        CHECK(cells[at] == at % 2);
    }
    FAILS(MPI_Win_detach(win, cells), MPI_ERR_RMA_ATTACH);
    /* A region may overlap others, and may be attached twice. */
    for (int i = 0; i < 2; i++)
        CHECK(MPI_Win_attach(win, cells, sizeof cells) == MPI_SUCCESS);
    for (int i = 0; i < 2; i++) {
        CHECK(put_in_own(win, 1, &cells[REGIONS / 2]) == MPI_SUCCESS);
        CHECK(MPI_Win_detach(win, cells) == MPI_SUCCESS);
    }
    FAILS(put_in_own(win, 1, &cells[REGIONS / 2]), MPI_ERR_RMA_RANGE);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static const char *name_of(int number)
{
    static char name[16];
    snprintf(name, sizeof name, "%d", number);
    return name;
}

static void info_keys(void)
{
    MPI_Info info, copy;
    char key[MPI_MAX_INFO_KEY], value[16];
    int count, found;
    MPI_Info_create(&info);
    for (int i = 0; i < MANY; i++)
        MPI_Info_set(info, name_of(i), name_of(i));
    for (int i = 0; i < MANY; i += 2)
        MPI_Info_delete(info, name_of(scattered(i, MANY)));
    MPI_Info_dup(info, &copy);
    MPI_Info_free(&info);
    MPI_Info_get_nkeys(copy, &count);
    CHECK(count == MANY / 2);
    for (int i = 0; i < count; i++) {
        int index = scattered(i, count);
        MPI_Info_get_nthkey(copy, index, key);
        MPI_Info_get_string(copy, key, &(int){ sizeof value }, value, &found);
        CHECK(found && strcmp(value, key) == 0 && strcmp(key, name_of(2 * index + 1)) == 0);
    }
    MPI_Info_free(&copy);
}

static int one_byte(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    *extent = 1;
    return MPI_SUCCESS;
}

static void data_representations(void)
{
    for (int i = 0; i < MANY + 1; i++)
        FAILS(MPI_Register_datarep(name_of(i % MANY), MPI_CONVERSION_FN_NULL,
                                   MPI_CONVERSION_FN_NULL, one_byte, NULL),
              i < MANY ? MPI_SUCCESS : MPI_ERR_DUP_DATAREP);
}

static void fortran_kinds(void)
{
    enum { PRECISIONS = 33, KINDS = PRECISIONS * 4900 };
    static MPI_Datatype types[KINDS];
    for (int i = 0; i < 2 * KINDS; i++) {
        MPI_Datatype type;
        MPI_Type_create_f90_real(i % PRECISIONS, i % KINDS / PRECISIONS, &type);
        CHECK(i < KINDS ? i == 0 || type != types[i - 1] : type == types[i - KINDS]);
        types[i % KINDS] = type;
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(attributes), CASE(one_key_on_many_owners), CASE(attached_regions),
        CASE(info_keys),  CASE(data_representations),   CASE(fortran_kinds),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
