#include "daemon/backend/local/list.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/backend/local/host.h"
#include "daemon/backend/local/local.h"
#include "daemon/base/delay.h"

#define NAME_PREFIX "sandboxd-"

struct listing {
    struct job job;
    struct job *delay;
    const struct local *local;
    backend_list_fn *done;
    void *context;
};

static void listing_free(struct job *job)
{
    struct listing *listing = (struct listing *)job;

    job_cancel(listing->delay);
    free(listing);
}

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

    listing->delay = NULL;
    listing->done(listing->context, error, error ? NULL : names);
    listing_free(&listing->job);
}

struct job *local_list(struct backend *backend, backend_list_fn *done, void *context)
{
    struct local *local = local_of(backend);
    struct listing *listing = xmalloc(sizeof(*listing));

    *listing = (struct listing){
        {listing_free}, delay_start(local->base, 0, on_turn, listing), local, done, context};
    return &listing->job;
}
