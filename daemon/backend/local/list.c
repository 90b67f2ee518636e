#include "daemon/backend/local/list.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "daemon/backend/local/host.h"
#include "daemon/backend/local/local.h"
#include "daemon/base/delay.h"

#define NAME_PREFIX "sandboxd-"

struct listing {
    struct chain chain;
    const struct local *local;
    backend_list_fn *done;
};

static struct error *read_names(const char *path, json_t *names)
{
    DIR *folder = opendir(path);

    if (!folder)
        return errno == ENOENT ? NULL : host_error("list", path);
    for (struct dirent *entry; (entry = readdir(folder));)
        if (strncmp(entry->d_name, NAME_PREFIX, strlen(NAME_PREFIX)) == 0)
            json_array_append_new(names, json_string(entry->d_name));
    closedir(folder);
    return NULL;
}

static void on_turn(void *context)
{
    struct listing *listing = context;
    json_auto_t *names = xcheck(json_array());
    AUTO_ERROR struct error *error = read_names(listing->local->sandboxes, names);

    listing->done(listing->chain.context, error, error ? NULL : names);
    chain_free(listing);
}

struct job *local_list(struct backend *backend, backend_list_fn *done, void *context)
{
    struct local *local = local_of(backend);
    struct listing *listing = chain_new(sizeof(*listing), NULL, NULL, context);

    listing->chain.step = delay_start(local->base, 0, on_turn, listing);
    listing->local = local;
    listing->done = done;
    return &listing->chain.job;
}
