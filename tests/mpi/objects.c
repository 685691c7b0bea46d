/* What handles have in common: attributes, names, hints, error handlers and integer forms. */
#include "harness.h"

static char values[4];
static int deletions;

static int copy_to_next(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep)
{
    *(void **)copy = (char *)value + 1;
    *keep = true;
    return *(int *)state;
}

static int count_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    deletions++;
    return state ? *(int *)state : MPI_SUCCESS;
}

static void *attribute_of(MPI_Comm comm, int key)
{
    void *value;
    int found;
    MPI_Comm_get_attr(comm, key, &value, &found);
    return found ? value : NULL;
}

static void attributes_of_communicators(void)
{
    int keys[3], error = MPI_SUCCESS;
    MPI_Comm comm, twin;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_create_keyval(copy_to_next, count_deletion, &keys[0], &error);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keys[1], NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &keys[2], NULL);
    deletions = 0;
    for (int i = 0; i < 3; i++)
        MPI_Comm_set_attr(comm, keys[i], values);
    MPI_Comm_set_attr(comm, keys[0], values + 1);
    CHECK(deletions == 1);
    MPI_Comm_dup(comm, &twin);
    CHECK(attribute_of(twin, keys[0]) == values + 2 && attribute_of(twin, keys[1]) == values);
    CHECK(!attribute_of(twin, keys[2]));
    MPI_Comm_free(&twin);
    CHECK(deletions == 2);

    error = MPI_ERR_OTHER;
    CHECK(MPI_Comm_dup(comm, &twin) != MPI_SUCCESS);
    CHECK(MPI_Comm_delete_attr(comm, keys[0]) != MPI_SUCCESS);
    error = MPI_SUCCESS;
    deletions = 0;
    for (int i = 0; i < 3; i++)
        MPI_Comm_free_keyval(&keys[i]);
    MPI_Comm_free(&comm);
    CHECK(deletions == 2 && keys[0] == MPI_KEYVAL_INVALID);
    CHECK(*(int *)attribute_of(WORLD, MPI_TAG_UB) >= 32767);
}

static int count_type_deletion(MPI_Datatype type, int key, void *value, void *state)
{
    deletions++;
    return MPI_SUCCESS;
}

static int count_window_deletion(MPI_Win win, int key, void *value, void *state)
{
    deletions++;
    return MPI_SUCCESS;
}

static void attributes_of_types_and_windows(void)
{
    int key, found;
    void *value;
    MPI_Datatype twin;
    deletions = 0;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, count_type_deletion, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, values);
    MPI_Type_dup(MPI_INT, &twin);
    MPI_Type_delete_attr(MPI_INT, key);
    MPI_Type_get_attr(twin, key, &value, &found);
    CHECK(found && value == values && deletions == 1);
    MPI_Type_free_keyval(&key);
    MPI_Type_free(&twin);
    CHECK(deletions == 2);

    MPI_Win win;
    MPI_Win_create(values, sizeof values, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_window_deletion, &key, NULL);
    MPI_Win_set_attr(win, key, values + 1);
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found && value == values + 1);
    MPI_Win_free_keyval(&key);
    MPI_Win_free(&win);
    CHECK(deletions == 3);
}

static void names(void)
{
    char name[MPI_MAX_OBJECT_NAME], long_name[2 * MPI_MAX_OBJECT_NAME] = "";
    int length;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_get_name(comm, name, &length);
    CHECK(length == 0 && !*name);
    MPI_Comm_set_name(comm, memset(long_name, 'x', sizeof long_name - 1));
    MPI_Comm_get_name(comm, name, &length);
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && length == (int)strlen(name));
    MPI_Comm_free(&comm);
    MPI_Comm_get_name(comm, name, &length);
    CHECK(strcmp(name, "MPI_COMM_NULL") == 0);

    MPI_Datatype type;
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_set_name(type, " a pair");
    MPI_Type_get_name(type, name, &length);
    CHECK(strcmp(name, " a pair") == 0 && length == 7);
    MPI_Type_free(&type);
}

static bool has_value(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL + 1];
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    return found && strcmp(value, expected) == 0 && length == (int)strlen(expected) + 1;
}

static void info_objects(void)
{
    MPI_Info info, twin;
    char text[MPI_MAX_INFO_KEY + 1] = "";
    int count, found, room = 3;
    MPI_Info_create(&info);
    MPI_Info_set(info, "a", "first");
    MPI_Info_set(info, "b", "second");
    MPI_Info_set(info, "a", "again");
    MPI_Info_dup(info, &twin);
    MPI_Info_delete(info, "a");
    MPI_Info_get_nkeys(info, &count);
    MPI_Info_get_nthkey(info, 0, text);
    CHECK(count == 1 && strcmp(text, "b") == 0 && has_value(twin, "a", "again"));
    MPI_Info_get_string(info, "b", &room, text, &found);
    CHECK(found && room == 7 && strcmp(text, "se") == 0);
    MPI_Info_get_string(info, "a", &room, text, &found);
    CHECK(!found && room == 7);
    MPI_Info_free(&twin);

    MPI_Comm comm;
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Comm_dup_with_info(WORLD, info, &comm);
    MPI_Info_free(&info);
    MPI_Comm_get_info(comm, &info);
    CHECK(has_value(info, "mpi_assert_no_any_tag", "true") && !has_value(info, "b", "second"));
    MPI_Info_free(&info);
    MPI_Comm_free(&comm);
    CHECK(info == MPI_INFO_NULL);
}

static MPI_Comm blamed;
static int last_error;

static void note_error(MPI_Comm *comm, int *error, ...)
{
    blamed = *comm;
    last_error = *error;
}

static void note_file_error(MPI_File *file, int *error, ...)
{
    last_error = *file == MPI_FILE_NULL ? *error : MPI_SUCCESS;
}

static void error_handlers(void)
{
    MPI_Errhandler handler;
    MPI_Comm comm, child;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_split(comm, 0, 0, &child);
    MPI_Comm_free(&comm);
    FAILS(MPI_Send(NULL, 0, MPI_INT, size, 0, child), MPI_ERR_RANK);
    CHECK(blamed == child && error_class(last_error) == MPI_ERR_RANK);
    CHECK(MPI_Comm_call_errhandler(child, MPI_ERR_IO) == MPI_SUCCESS && last_error == MPI_ERR_IO);

    MPI_Comm_get_errhandler(child, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&child);
    FAILS(MPI_Type_size(MPI_DATATYPE_NULL, &(int){ 0 }), MPI_ERR_TYPE);
    CHECK(blamed == MPI_COMM_SELF);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);

    MPI_File_create_errhandler(note_file_error, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    MPI_File_delete("absent", MPI_INFO_NULL);
    CHECK(error_class(last_error) == MPI_ERR_NO_SUCH_FILE);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
}

static void the_programs_own_errors(void)
{
    int class, code, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "out of cheese");
    MPI_Error_string(code, text, &length);
    CHECK(error_class(code) == class && code != class && strcmp(text, "out of cheese") == 0);
    CHECK(*(int *)attribute_of(WORLD, MPI_LASTUSEDCODE) >= class);
    MPI_Remove_error_string(code);
    MPI_Error_string(code, text, &length);
    CHECK(length == 0);
    CHECK(MPI_Remove_error_code(code) == MPI_SUCCESS &&
          MPI_Remove_error_class(class) == MPI_SUCCESS);
}

static void handles_as_integers(void)
{
    MPI_Comm comm;
    MPI_Request request;
    MPI_Status status;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Irecv(values, 4, MPI_CHAR, previous, 6, MPI_Comm_fromint(MPI_Comm_toint(comm)), &request);
    MPI_Send("ab", 2, MPI_Type_fromint(MPI_Type_toint(MPI_CHAR)), next, 6, comm);
    request = MPI_Request_fromint(MPI_Request_toint(request));
    MPI_Wait(&request, &status);
    CHECK(status.MPI_TAG == 6 && MPI_Op_fromint(MPI_Op_toint(MPI_OP_NULL)) == MPI_OP_NULL);
#ifdef MUSTER_MPI_EXTENSIONS_H
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    MPI_Status back;
    int count;
    MPI_Status_c2f(&status, fortran);
    MPI_Status_f2c(fortran, &back);
    MPI_Get_count(&back, MPI_CHAR, &count);
    CHECK(fortran[MPI_F_SOURCE] == previous && fortran[MPI_F_TAG] == 6 && count == 2);
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(comm)) == comm && MPI_Comm_c2f(comm) != MPI_Comm_c2f(WORLD));
#endif
    MPI_Comm_free(&comm);
}

static void the_tool_interface(void)
{
    int count = -1, provided;
    MPI_T_pvar_session session;
    CHECK(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    for (int i = 0; i < 2; i++)
        CHECK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) == MPI_SUCCESS);
    CHECK(MPI_T_finalize() == MPI_SUCCESS);
    CHECK(MPI_T_cvar_get_num(&count) == MPI_SUCCESS && (count > 0 || !is_muster()));
    CHECK(MPI_T_cvar_get_index("absent", &count) == MPI_T_ERR_INVALID_NAME);
    CHECK(MPI_T_pvar_session_create(&session) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_session_free(&session) == MPI_SUCCESS && session == MPI_T_PVAR_SESSION_NULL);
    CHECK(MPI_T_finalize() == MPI_SUCCESS);
    CHECK(MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(attributes_of_communicators),
        CASE(attributes_of_types_and_windows),
        CASE(names),
        CASE(info_objects),
        CASE(error_handlers),
        CASE(the_programs_own_errors),
        CASE(handles_as_integers),
        CASE(the_tool_interface),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
