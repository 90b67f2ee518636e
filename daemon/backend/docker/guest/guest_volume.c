#include "daemon/backend/docker/guest/guest_volume.h"

#include <sha2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/backend/docker/guest/guest_upload.h"
#include "daemon/backend/guest_program.h"
#include "daemon/base/delay.h"
#include "daemon/base/log.h"

#define NAME_DIGITS 16

struct guest_volume {
    struct docker *docker;
    char *name;
    struct job *upload;
    TAILQ_HEAD(, waiter) waiters;
    bool filled;
    bool retired;
};

struct waiter {
    struct chain chain;
    struct guest_volume *volume; /* while it is among that one's waiters */
    TAILQ_ENTRY(waiter) entry;
    struct error *error;
};

static void waiter_leave(struct waiter *waiter)
{
    if (waiter->volume)
        TAILQ_REMOVE(&waiter->volume->waiters, waiter, entry);
    waiter->volume = NULL;
}

static void waiter_clear(void *chain)
{
    struct waiter *waiter = chain;

    waiter_leave(waiter);
    error_free(waiter->error);
}

static void on_released(void *context)
{
    struct waiter *waiter = context;

    chain_finish(waiter, waiter->error);
}

static void release_waiters(struct guest_volume *volume, const struct error *error)
{
    struct waiter *waiter;

    while ((waiter = TAILQ_FIRST(&volume->waiters))) {
        waiter_leave(waiter);
        waiter->error = error ? error_copy(error) : NULL;
        waiter->chain.step = delay_start(volume->docker->base, 0, on_released, waiter);
    }
}

static struct job *wait_for_upload(struct guest_volume *volume, backend_done_fn *done,
                                   void *context)
{
    struct waiter *waiter = chain_new(sizeof(*waiter), waiter_clear, done, context);

    waiter->volume = volume;
    TAILQ_INSERT_TAIL(&volume->waiters, waiter, entry);
    if (!volume->upload)
        release_waiters(volume, NULL);
    return &waiter->chain.job;
}

static void on_uploaded(void *context, const struct error *error)
{
    struct guest_volume *volume = context;

    if (error && error->kind != ERROR_ENGINE_UNAVAILABLE)
        log_warning("cannot put the guest into the volume %s: %s", volume->name, error->message);
    volume->upload = NULL;
    volume->filled = !error && !volume->retired;
    release_waiters(volume, error);
}

static void fill(struct guest_volume *volume)
{
    if (!volume->filled && !volume->upload)
        volume->upload = guest_upload_start(volume->docker, volume->name, on_uploaded, volume);
}

void guest_volume_prepare(struct guest_volume *volume)
{
    if (!volume->retired)
        fill(volume);
}

struct job *guest_volume_wait(struct guest_volume *volume, backend_done_fn *done, void *context)
{
    fill(volume);
    return wait_for_upload(volume, done, context);
}

void guest_volume_invalidate(struct guest_volume *volume)
{
    volume->filled = false;
}

struct job *guest_volume_retire(struct guest_volume *volume, backend_done_fn *done, void *context)
{
    volume->retired = true;
    volume->filled = false;
    return wait_for_upload(volume, done, context);
}

const char *guest_volume_name(const struct guest_volume *volume)
{
    return volume->name;
}

/* The instance counts too: a volume's labels cannot change when the daemon's do. */
static char *name_after_content(const struct ownership *ownership)
{
    struct bytes program = guest_program();
    char digest[SHA256_DIGEST_STRING_LENGTH];
    SHA2_CTX hash;

    SHA256Init(&hash);
    SHA256Update(&hash, (const uint8_t *)ownership->instance, strlen(ownership->instance) + 1);
    SHA256Update(&hash, program.data, program.size);
    SHA256End(&hash, digest);
    digest[NAME_DIGITS] = '\0';
    return ownership_name(ownership, OWNED_VOLUME, digest);
}

struct guest_volume *guest_volume_new(struct docker *docker)
{
    struct guest_volume *volume = xcalloc(1, sizeof(*volume));

    volume->docker = docker;
    volume->name = name_after_content(&docker->ownership);
    TAILQ_INIT(&volume->waiters);
    return volume;
}

void guest_volume_free(struct guest_volume *volume)
{
    job_cancel(volume->upload);
    free(volume->name);
    free(volume);
}
