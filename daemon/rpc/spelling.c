#include "daemon/rpc/spelling.h"

#include <ctype.h>
#include <string.h>

#include "protocol/memory.h"

/* No known name is near this long, and it bounds the work. */
#define MAX_NAME_SIZE 32

/* Candidates are made and then tried, since a method's further names cannot be listed. */
struct search {
    char name[MAX_NAME_SIZE + 1];
    char candidate[MAX_NAME_SIZE + 2];
    bool (*is_known)(const void *context, const char *name);
    const void *context;
};

static bool try_edit(struct search *search, size_t at, size_t dropped, const char *added)
{
    stpcpy(stpcpy(mempcpy(search->candidate, search->name, at), added),
           search->name + at + dropped);
    return search->is_known(search->context, search->candidate);
}

static bool try_slips_at(struct search *search, size_t at)
{
    const char *rest = search->name + at;

    if (rest[0] && rest[1] && try_edit(search, at, 2, (char[]){rest[1], rest[0], '\0'}))
        return true;
    if (rest[0] && try_edit(search, at, 1, ""))
        return true;
    for (const char *letter = "abcdefghijklmnopqrstuvwxyz_."; *letter; letter++) {
        const char added[] = {*letter, '\0'};

        if (try_edit(search, at, 0, added) || (rest[0] && try_edit(search, at, 1, added)))
            return true;
    }
    return false;
}

char *spelling_suggest(const char *name, bool (*is_known)(const void *context, const char *name),
                       const void *context)
{
    struct search search = {.is_known = is_known, .context = context};
    size_t size = strlen(name);

    if (size > MAX_NAME_SIZE)
        return NULL;
    for (size_t i = 0; i < size; i++)
        search.name[i] = (char)(name[i] == '-' ? '_' : tolower((unsigned char)name[i]));
    if (is_known(context, search.name))
        return xstrdup(search.name);
    for (size_t at = 0; at <= size; at++)
        if (try_slips_at(&search, at))
            return xstrdup(search.candidate);
    return NULL;
}
