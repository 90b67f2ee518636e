#include "daemon/guest/worker/exec/defaults.h"

#include <string.h>

#include "daemon/guest/io/terminal.h"
#include "daemon/guest/system/variables.h"
#include "protocol/memory.h"

struct search {
    struct bytes request;
    struct bytes taken;
    struct buffer found; /* pointers */
};

static void add(struct search *search, const char *variable)
{
    buffer_append(&search->found, &variable, sizeof(variable));
}

/* False if the variable is set already. */
static bool offer(struct search *search, const char *variable)
{
    AUTO_FREE char *name = xstrndup(variable, strcspn(variable, "="));

    if (variables_find_in_message(search->request, name) ||
        variables_find_in_message(search->taken, name))
        return false;
    add(search, variable);
    return true;
}

/* A pager would wait for a key that nobody can press. */
static void offer_no_pager(struct search *search)
{
    /* These outrank a program's configuration, but also PAGER, and so must yield to that. */
    static const char *const particular[] = {"GIT_PAGER=cat", "MANPAGER=cat", "PSQL_PAGER=cat",
                                             "SYSTEMD_PAGER=cat"};

    if (offer(search, "PAGER=cat"))
        for (size_t i = 0; i < COUNT_OF(particular); i++)
            offer(search, particular[i]);
}

static void offer_all(struct search *search)
{
    struct bytes request = search->request;
    struct bytes cursor = request;
    bool is_spawned = message_number(request, FIELD_OPERATION, 0) == OPERATION_SPAWN;

    for (const char *variable; (variable = message_next_string(&cursor, FIELD_DEFAULT));)
        offer(search, variable);
    /* What it has printed must be there for `follow`. */
    if (is_spawned)
        offer(search, "PYTHONUNBUFFERED=1");
    if (terminal_is_wanted(request) && !message_has(request, FIELD_INPUT))
        offer_no_pager(search);
}

const char **defaults_find(struct bytes request, struct bytes taken)
{
    struct search search = {request, taken};

    offer_all(&search);
    add(&search, NULL);
    return (const char **)search.found.data;
}

char **defaults_collect(struct bytes request, const char *const *extra)
{
    struct search search = {request};

    offer_all(&search);
    while (*extra)
        add(&search, *extra++);
    add(&search, NULL);

    AUTO_FREE const char **added = (const char **)search.found.data;
    return variables_collect(request, added);
}

bool defaults_include(struct bytes request, const char *variable)
{
    AUTO_FREE const char **defaults = defaults_find(request, (struct bytes){0});

    for (size_t i = 0; defaults[i]; i++)
        if (strcmp(defaults[i], variable) == 0)
            return true;
    return false;
}
