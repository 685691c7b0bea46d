#include "mpi/core/attribute.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/core/lock.h"

/* The callbacks of all kinds differ only in the type of the handle. */
typedef int copy_function(void *owner, int key, void *state, void *value, void *copy, int *keep);
typedef int delete_function(void *owner, int key, void *value, void *state);

struct keyval {
    struct object object;
    enum handle_kind owner_kind;
    copy_function *copy;
    delete_function *delete;
    void *state;
};

struct attribute {
    struct list_node node;
    struct keyval *keyval;
    void *value;
};

static int key_of(const struct keyval *keyval)
{
    return handle_toint(keyval->object.handle);
}

int keyval_create(enum handle_kind owner_kind, void (*copy)(void), void (*delete)(void), int *key,
                  void *state)
{
    struct keyval *keyval = object_create(sizeof *keyval, HANDLE_KEYVAL, NULL);
    keyval->owner_kind = owner_kind;
    keyval->copy = (copy_function *)copy;
    keyval->delete = (delete_function *)delete;
    keyval->state = state;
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

int keyval_free(enum handle_kind owner_kind, int *key)
{
    struct keyval *keyval;
    int rc = find_keyval(*key, owner_kind, &keyval);
    if (rc == MPI_SUCCESS) {
        object_withdraw(keyval);
        *key = MPI_KEYVAL_INVALID;
    }
    return rc;
}

static struct attribute *find_attribute(const struct object *owner, int key)
{
    LIST_EACH (node, &owner->attributes) {
        struct attribute *attribute = CONTAINER_OF(node, struct attribute, node);
        if (key_of(attribute->keyval) == key)
            return attribute;
    }
    return NULL;
}

static void attach(struct list *list, struct keyval *keyval, void *value)
{
    struct attribute *attribute = alloc_zeroed(1, sizeof *attribute);
    attribute->keyval = object_retain(keyval);
    attribute->value = value;
    list_append(list, &attribute->node);
}

static void detach(struct list *list, struct attribute *attribute)
{
    list_remove(list, &attribute->node);
    object_release(attribute->keyval);
    free(attribute);
}

/* It is off the list meanwhile, since the callback may change the owner's attributes. */
static int delete_one(struct object *owner, struct attribute *attribute)
{
    const struct keyval *keyval = attribute->keyval;
    int rc = MPI_SUCCESS;
    list_remove(&owner->attributes, &attribute->node);
    if (keyval->delete) {
        lock_leave();
        rc = keyval->delete (owner->handle, key_of(keyval), attribute->value, keyval->state);
        lock_enter();
    }
    list_append(&owner->attributes, &attribute->node);
    if (rc == MPI_SUCCESS)
        detach(&owner->attributes, attribute);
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
    struct keyval *keyval;
    int rc = find_keyval(key, object->kind, &keyval);
    if (rc != MPI_SUCCESS)
        return rc;
    object_retain(keyval);
    if ((rc = attribute_delete(owner, key)) == MPI_SUCCESS)
        attach(&object->attributes, keyval, value);
    object_release(keyval);
    return rc;
}

int attribute_get(void *owner, int key, void *value, int *found)
{
    const struct object *object = owner;
    const struct attribute *attribute = find_attribute(object, key);
    if (!(*found = attribute != NULL))
        return find_keyval(key, object->kind, &(struct keyval *){ NULL });
    *(void **)value = attribute->value;
    return MPI_SUCCESS;
}

static int copy_one(const struct object *from, const struct attribute *attribute,
                    struct object *into)
{
    struct keyval *keyval = attribute->keyval;
    void *value = attribute->value;
    int keep = keyval->copy != NULL, rc = MPI_SUCCESS;
    if (keep && (uintptr_t)keyval->copy != (uintptr_t)MPI_COMM_DUP_FN) {
        keep = false;
        lock_leave();
        rc = keyval->copy(from->handle, key_of(keyval), keyval->state, value, &value, &keep);
        lock_enter();
    }
    if (rc == MPI_SUCCESS && keep)
        attach(&into->attributes, keyval, value);
    return error_from_callback(rc, "attribute copying");
}

int attributes_copy(struct object *from, struct object *into)
{
    struct list snapshot = { 0 }; /* since the callbacks may change the original */
    LIST_EACH (node, &from->attributes) {
        const struct attribute *attribute = CONTAINER_OF(node, struct attribute, node);
        attach(&snapshot, attribute->keyval, attribute->value);
    }
    int rc = MPI_SUCCESS;
    LIST_EACH (node, &snapshot) {
        struct attribute *attribute = CONTAINER_OF(node, struct attribute, node);
        if (rc == MPI_SUCCESS)
            rc = copy_one(from, attribute, into);
        detach(&snapshot, attribute);
    }
    return rc;
}

/* The newest goes first, as the standard asks of MPI_COMM_SELF. */
int attributes_delete_all(struct object *owner)
{
    int rc = MPI_SUCCESS;
    while (owner->attributes.last && rc == MPI_SUCCESS)
        rc = delete_one(owner, CONTAINER_OF(owner->attributes.last, struct attribute, node));
    return rc;
}

void attributes_drop(struct object *owner)
{
    LIST_EACH (node, &owner->attributes)
        detach(&owner->attributes, CONTAINER_OF(node, struct attribute, node));
}
