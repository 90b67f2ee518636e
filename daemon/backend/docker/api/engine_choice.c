#include "daemon/backend/docker/api/engine_choice.h"

#include <string.h>

#include "daemon/backend/docker/api/cli_config.h"
#include "daemon/base/log.h"
#include "daemon/state/engine_note.h"

/* For a directory of the first release, whose engine may have files that no record tells of. */
static bool stays_with_usual_socket(const char *context, const char *wanted)
{
    struct endpoint usual;
    AUTO_ERROR struct error *error = endpoint_choose(NULL, &usual);
    bool stays = !error && !(error = endpoint_find(&usual));

    if (!stays)
        log_warning("following the Docker context `%s`; persistent files that sandboxd 0.1.0 left "
                    "on another engine will look missing",
                    context);
    else if (!wanted || strcmp(wanted, usual.address) != 0)
        log_warning("staying with the engine at %s, where sandboxd 0.1.0 may have left persistent "
                    "files; to follow the Docker context `%s`, start once with its address in "
                    "DOCKER_HOST",
                    usual.address, context);
    endpoint_clear(&usual);
    return stays;
}

/* Sets `*address`, or leaves it NULL for the usual sockets. */
static struct error *find_address(const char *state_dir, char **address)
{
    AUTO_FREE char *noted = engine_note_read(state_dir);
    AUTO_FREE char *context = cli_config_context();
    AUTO_FREE char *wanted = NULL;
    AUTO_ERROR struct error *error = context ? cli_config_address(context, &wanted) : NULL;

    if (!noted) {
        if (context && engine_note_is_missing(state_dir) &&
            stays_with_usual_socket(context, wanted))
            return NULL;
        *address = TAKE(wanted);
        return TAKE(error);
    }
    if (context && (!wanted || strcmp(wanted, noted) != 0))
        log_warning("staying with the engine at %s, which has this state directory's sandboxes or "
                    "files; to follow the Docker context `%s`, remove them and restart",
                    *noted ? noted : "the usual socket", context);
    *address = *noted ? TAKE(noted) : NULL;
    return NULL;
}

struct error *engine_choice_make(const struct config *config, struct endpoint *endpoint)
{
    AUTO_FREE char *address = xstrdup(config->docker_host);
    struct error *error = address ? NULL : find_address(config->state_dir, &address);

    if (error || (error = endpoint_choose(address, endpoint)))
        return error;

    /* With a note, a directory of the first release would be free to leave its files behind. */
    bool stays_unnoted = !endpoint->address && engine_note_is_missing(config->state_dir);

    /* An engine that is not up yet is looked for again, and reported, at the first call. */
    if (!endpoint->address)
        error_free(endpoint_find(endpoint));
    error = stays_unnoted ? NULL : engine_note_write(config->state_dir, endpoint->address);
    if (error)
        endpoint_clear(endpoint);
    return error;
}
