#include "daemon/guest/system/variables.h"

#include <string.h>

#include "protocol/memory.h"
#include "protocol/message.h"

/* An open-addressed table of pointers into `list`, at most half full. */
struct collection {
    char **list;
    size_t count;
    char ***slots;
    size_t slot_count;
};

static size_t hash(const char *name, size_t size)
{
    size_t value = 0;

    for (size_t i = 0; i < size; i++)
        value = value * 31 + (unsigned char)name[i];
    return value;
}

static void add(struct collection *collection, const char *variable)
{
    size_t name_size = strcspn(variable, "=");
    size_t slot = hash(variable, name_size) % collection->slot_count;

    if (name_size == 0 || !variable[name_size])
        return;
    while (collection->slots[slot] &&
           strncmp(*collection->slots[slot], variable, name_size + 1) != 0)
        slot = (slot + 1) % collection->slot_count;
    if (!collection->slots[slot])
        collection->slots[slot] = &collection->list[collection->count++];
    *collection->slots[slot] = (char *)variable;
}

char **variables_collect(struct bytes message, const char *const *extra)
{
    size_t most = 0;

    for (struct bytes cursor = message; message_next_string(&cursor, FIELD_VARIABLE);)
        most++;
    for (size_t i = 0; extra[i]; i++)
        most++;

    AUTO_FREE char ***slots = xcalloc(2 * most + 1, sizeof(*slots));
    struct collection collection = {xcalloc(most + 1, sizeof(char *)), 0, slots, 2 * most + 1};
    for (const char *variable; (variable = message_next_string(&message, FIELD_VARIABLE));)
        add(&collection, variable);
    for (size_t i = 0; extra[i]; i++)
        add(&collection, extra[i]);
    return collection.list;
}

const char *variables_match(const char *variable, const char *name)
{
    size_t size = strlen(name);

    return strncmp(variable, name, size) == 0 && variable[size] == '=' ? variable + size + 1 : NULL;
}

const char *variables_find(char *const *variables, const char *name)
{
    const char *value = NULL;

    while (*variables && !value)
        value = variables_match(*variables++, name);
    return value;
}

const char *variables_find_in_message(struct bytes message, const char *name)
{
    const char *last = NULL;

    for (const char *variable; (variable = message_next_string(&message, FIELD_VARIABLE));) {
        const char *value = variables_match(variable, name);

        if (value)
            last = value;
    }
    return last;
}
