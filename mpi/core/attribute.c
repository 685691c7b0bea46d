#include "mpi/core/attribute.h"

#include <search.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/message.h"
#include "mpi/core/abi_values.h"
#include "mpi/core/attribute_fortran.h"
#include "mpi/core/lock.h"

/* The callbacks of all kinds differ only in the type of the handle. */
typedef int copy_function(void *owner, int key, void *state, void *value, void *copy, int *keep);
typedef int delete_function(void *owner, int key, void *value, void *state);

typedef void fortran_copy_function(int *owner, int *key, void *state, void *value, void *copy,
                                   int *keep, int *error);
typedef void fortran_delete_function(int *owner, int *key, void *value, void *state, int *error);

struct keyval {
    struct object object;
    enum handle_kind owner_kind;
    void (*copy)(void), (*delete)(void);
    struct attribute_value state; /* its form is also that of the callbacks' values */
    void *attributes;             /* a tree of those with this key, by owner, for tsearch */
};

struct attribute {
    struct list_node node; /* in its owner's list, which is in the order of setting */
    const struct object *owner;
    struct keyval *keyval;
    struct attribute_value value;
};

static struct attribute_value from_c(void *pointer)
{
    return (struct attribute_value){ FORM_POINTER, .as.pointer = pointer };
}

/* The standard says that C gets a pointer to a number that Fortran set. */
static void *for_c(struct attribute_value *value)
{
    return value->form == FORM_POINTER ? value->as.pointer : &value->as;
}

/* Fortran gets a pointer that C set as a number, which the union provides. */
static MPI_Aint number_in(struct attribute_value value)
{
    return value.form == FORM_INTEGER ? value.as.integer : value.as.address;
}

static struct attribute_value for_fortran(struct attribute_value value, enum attribute_form form)
{
    if (form == FORM_INTEGER)
        return (struct attribute_value){ form, .as.integer = (int)number_in(value) };
    return (struct attribute_value){ form, .as.address = number_in(value) };
}

/* These two are as the keyval's callbacks are to see them. */

static int key_of(const struct keyval *keyval)
{
    return abi_values.key_for_callback(handle_toint(keyval->object.handle));
}

static void *handle_of(const struct keyval *keyval, const struct object *owner)
{
    return abi_values.handle_for_callback(owner->handle, keyval->state.form != FORM_POINTER);
}

int attribute_create_keyval(enum handle_kind owner_kind, void (*copy)(void), void (*delete)(void),
                            int *key, void *state)
{
    struct keyval *keyval = object_create(sizeof *keyval, HANDLE_KEYVAL, NULL);
    keyval->owner_kind = owner_kind;
    const struct fortran_callbacks *fortran = copy == FORTRAN_CALLBACKS ? state : NULL;
    keyval->copy = fortran ? fortran->copy : copy;
    keyval->delete = fortran ? fortran->delete : delete;
    keyval->state = fortran ? fortran->state : from_c(state);
    *key = handle_toint(object_publish(keyval));
    return MPI_SUCCESS;
}

static int find_keyval(int key, enum handle_kind owner_kind, struct keyval **out)
{
    if (handle_is_predefined(handle_fromint(key)))
        return error_set(MPI_ERR_KEYVAL, "key %d is predefined, and cannot be used so", key);
    if (!(*out = handle_find(handle_fromint(key), HANDLE_KEYVAL)))
        return error_set(MPI_ERR_KEYVAL, "the key is not valid, or has been freed");
    if ((*out)->owner_kind != owner_kind)
        return error_set(MPI_ERR_KEYVAL, "the key was made for another kind of object");
    return MPI_SUCCESS;
}

/* A key that the program has freed lives on while attributes have it. Returns NULL for any other.
 */
static struct keyval *find_freed_keyval(int key)
{
    struct keyval *keyval = handle_find(handle_fromint(key), HANDLE_HIDDEN);
    return keyval && keyval->object.kind == HANDLE_KEYVAL ? keyval : NULL;
}

int attribute_free_keyval(enum handle_kind owner_kind, int *key)
{
    /* A deletion callback may free its own key, each time that it runs. */
    struct keyval *keyval = find_freed_keyval(*key);
    bool is_freed = keyval != NULL;
    int rc = is_freed ? MPI_SUCCESS : find_keyval(*key, owner_kind, &keyval);
    if (rc == MPI_SUCCESS && !is_freed)
        object_withdraw(keyval);
    if (rc == MPI_SUCCESS)
        *key = MPI_KEYVAL_INVALID;
    return rc;
}

static int compare_owners(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)((const struct attribute *)a)->owner,
              second = (uintptr_t)((const struct attribute *)b)->owner;
    return (first > second) - (first < second);
}

static struct attribute *find_in_tree(const struct keyval *keyval, const struct object *owner)
{
    struct attribute **found =
        tfind(&(struct attribute){ .owner = owner }, &keyval->attributes, compare_owners);
    return found ? *found : NULL;
}

static struct attribute *find_attribute(const struct object *owner, int key)
{
    const struct keyval *keyval = handle_find(handle_fromint(key), HANDLE_KEYVAL);
    return keyval || (keyval = find_freed_keyval(key)) ? find_in_tree(keyval, owner) : NULL;
}

/* While a deletion callback runs, the key may be set on the same owner again. The tree then has
 * only the attribute that was linked last, but the list has both, so that both are deleted in the
 * end. */
static void link_attribute(struct object *owner, struct attribute *attribute)
{
    struct attribute **place = tsearch(attribute, &attribute->keyval->attributes, compare_owners);
    if (!place)
        message_fatal("out of memory");
    *place = attribute;
    list_append(&owner->attributes, &attribute->node);
}

static void unlink_attribute(struct object *owner, struct attribute *attribute)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it assumes that a last node has a next */
    struct keyval *keyval = attribute->keyval;
    if (find_in_tree(keyval, owner) == attribute)
        tdelete(attribute, &keyval->attributes, compare_owners);
    list_remove(&owner->attributes, &attribute->node);
}

static struct attribute *create(const struct object *owner, struct keyval *keyval,
                                struct attribute_value value)
{
    struct attribute *attribute = alloc_zeroed(1, sizeof *attribute);
    *attribute = (struct attribute){ .owner = owner, .keyval = keyval, .value = value };
    keyval->object.references++;
    return attribute;
}

static void destroy(struct attribute *attribute)
{
    object_release(attribute->keyval);
    free(attribute);
}

static int call_delete(struct keyval *keyval, void *owner, struct attribute_value *value)
{
    int key = key_of(keyval), rc = MPI_SUCCESS;
    if (keyval->state.form == FORM_POINTER)
        return ((delete_function *)keyval->delete)(owner, key, for_c(value), for_c(&keyval->state));
    struct attribute_value number = for_fortran(*value, keyval->state.form);
    ((fortran_delete_function *)keyval->delete)(&(int){ handle_toint(owner) }, &key, &number.as,
                                                &keyval->state.as, &rc);
    return rc;
}

/* The attribute is unlinked while its callback runs, since that may change the owner's attributes.
 * If the callback fails, the attribute stays. */
static int delete_one(struct object *owner, struct attribute *attribute)
{
    unlink_attribute(owner, attribute);
    struct keyval *keyval = attribute->keyval;
    int rc = MPI_SUCCESS;
    if (keyval->delete) {
        lock_leave();
        rc = abi_values.code_from_callback(
            call_delete(keyval, handle_of(keyval, owner), &attribute->value));
        lock_enter();
    }
    if (rc == MPI_SUCCESS)
        destroy(attribute);
    else
        link_attribute(owner, attribute);
    return error_from_callback(rc, "attribute deletion");
}

int attribute_delete(void *owner, int key)
{
    struct object *object = owner;
    struct attribute *attribute = find_attribute(object, key); /* its key may have been freed */
    return attribute ? delete_one(object, attribute)
                     : find_keyval(key, object->kind, &(struct keyval *){ NULL });
}

int attribute_set(void *owner, int key, void *value)
{
    struct object *object = owner;
    const struct fortran_attribute *fortran = key == FORTRAN_KEY ? value : NULL;
    if (fortran)
        key = fortran->key;
    struct keyval *keyval;
    int rc = find_keyval(key, object->kind, &keyval);
    if (rc != MPI_SUCCESS)
        return rc;
    object_retain(keyval);
    if ((rc = attribute_delete(owner, key)) == MPI_SUCCESS)
        link_attribute(object, create(object, keyval, fortran ? fortran->value : from_c(value)));
    object_release(keyval);
    return rc;
}

int attribute_get(void *owner, int key, void *value, int *found)
{
    const struct object *object = owner;
    struct fortran_attribute *fortran = value;
    bool is_fortran = key == FORTRAN_KEY;
    if (is_fortran)
        key = fortran->key;
    struct attribute *attribute = find_attribute(object, key);
    if (!(*found = attribute != NULL))
        return find_keyval(key, object->kind, &(struct keyval *){ NULL });
    if (is_fortran)
        fortran->value = for_fortran(attribute->value, fortran->value.form);
    else
        *(void **)value = for_c(&attribute->value);
    return MPI_SUCCESS;
}

/* A value that the callback hands back unchanged keeps its form, whichever language set it. */
static int call_copy(struct keyval *keyval, void *owner, struct attribute_value *value, int *keep)
{
    int key = key_of(keyval), rc = MPI_SUCCESS;
    if (keyval->state.form == FORM_POINTER) {
        void *copy = for_c(value);
        rc = ((copy_function *)keyval->copy)(owner, key, for_c(&keyval->state), copy, &copy, keep);
        if (copy != for_c(value))
            *value = from_c(copy);
        return rc;
    }
    struct attribute_value original = for_fortran(*value, keyval->state.form), copy = original;
    ((fortran_copy_function *)keyval->copy)(&(int){ handle_toint(owner) }, &key, &keyval->state.as,
                                            &original.as, &copy.as, keep, &rc);
    if (number_in(copy) != number_in(for_fortran(*value, copy.form)))
        *value = copy;
    return rc;
}

static int copy_one(const struct object *from, const struct attribute *attribute,
                    struct object *into)
{
    struct keyval *keyval = attribute->keyval;
    struct attribute_value value = attribute->value;
    int keep = keyval->copy != NULL, rc = MPI_SUCCESS;
    if (keep && (uintptr_t)keyval->copy != (uintptr_t)MPI_COMM_DUP_FN) {
        keep = false;
        lock_leave();
        rc = abi_values.code_from_callback(
            call_copy(keyval, handle_of(keyval, from), &value, &keep));
        lock_enter();
    }
    if (rc == MPI_SUCCESS && keep)
        link_attribute(into, create(into, keyval, value));
    return error_from_callback(rc, "attribute copying");
}

int attribute_copy_all(struct object *from, struct object *into)
{
    struct list snapshot = { 0 }; /* since the callbacks may change the original */
    LIST_EACH (node, &from->attributes) {
        const struct attribute *attribute = CONTAINER_OF(node, struct attribute, node);
        list_append(&snapshot, &create(NULL, attribute->keyval, attribute->value)->node);
    }
    int rc = MPI_SUCCESS;
    LIST_EACH (node, &snapshot) {
        struct attribute *attribute = CONTAINER_OF(node, struct attribute, node);
        if (rc == MPI_SUCCESS)
            rc = copy_one(from, attribute, into);
        destroy(attribute);
    }
    return rc;
}

/* The newest goes first, as the standard asks of MPI_COMM_SELF. */
int attribute_delete_all(struct object *owner)
{
    int rc = MPI_SUCCESS;
    while (owner->attributes.last && rc == MPI_SUCCESS)
        rc = delete_one(owner, CONTAINER_OF(owner->attributes.last, struct attribute, node));
    return rc;
}

void attribute_drop_all(struct object *owner)
{
    LIST_EACH (node, &owner->attributes) {
        struct attribute *attribute = CONTAINER_OF(node, struct attribute, node);
        unlink_attribute(owner, attribute);
        destroy(attribute);
    }
}
