#include "daemon/backend/docker/image/image_file.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#define MAX_FILE_BYTES (1 << 20)
#define MAX_LINKS 8

struct reading {
    struct chain chain;
    struct docker *docker;
    char *container;
    char *path;
    unsigned links;
    image_file_fn *done;
};

static void send_request(struct reading *reading);

static void finish(struct reading *reading, const struct error *error, const char *text)
{
    reading->done(reading->chain.context, error, text);
    chain_free(reading);
}

/* The engine resolves every part of a path but the last. */
static void follow(struct reading *reading, const char *link)
{
    const char *old = reading->path;
    int folder_length = *link == '/' ? 0 : (int)(strrchr(old, '/') - old) + 1;

    reading->path = chain_own(reading, xasprintf("%.*s%s", folder_length, old, link));
    reading->links++;
    send_request(reading);
}

static void take_content(struct reading *reading, struct archive *archive, la_int64_t size)
{
    AUTO_FREE char *text =
        size >= 0 && size <= MAX_FILE_BYTES ? xcalloc(1, (size_t)size + 1) : NULL;
    AUTO_ERROR struct error *error = NULL;

    if (!text)
        error = error_param(ERROR_UNSUPPORTED, "image",
                            "the image's %s is over 1 MiB: use an image with a shorter one",
                            reading->path);
    else if (archive_read_data(archive, text, (size_t)size) != size)
        error = reply_lacks("the whole of the file that was asked for");
    finish(reading, error, error ? NULL : text);
}

static void take_archive(struct reading *reading, struct bytes tar)
{
    struct archive *archive = xcheck(archive_read_new());
    struct archive_entry *entry = NULL;
    bool has_entry = tar.size > 0 && archive_read_support_format_tar(archive) == ARCHIVE_OK &&
                     archive_read_open_memory(archive, tar.data, tar.size) == ARCHIVE_OK &&
                     archive_read_next_header(archive, &entry) == ARCHIVE_OK;

    if (has_entry && archive_entry_symlink(entry) && reading->links < MAX_LINKS)
        follow(reading, archive_entry_symlink(entry));
    else if (has_entry && archive_entry_filetype(entry) == AE_IFREG)
        take_content(reading, archive, archive_entry_size(entry));
    else
        finish(reading, NULL, "");
    archive_read_free(archive);
}

static void on_reply(void *context, const struct engine_reply *reply)
{
    if (!reply->error)
        take_archive(context, reply->body);
    else if (reply->status == REPLY_NOT_FOUND)
        finish(context, NULL, "");
    else
        finish(context, reply->error, NULL);
}

static void send_request(struct reading *reading)
{
    const struct engine_request request = {ENGINE_FOREGROUND, "GET",
                                           "/containers/{}/archive?path={}",
                                           .names = {reading->container, reading->path}};

    reading->chain.step = engine_call(reading->docker->engine, &request, on_reply, reading);
}

struct job *image_file_read(struct docker *docker, const char *container, const char *path,
                            image_file_fn *done, void *context)
{
    struct reading *reading = chain_new(sizeof(*reading), NULL, NULL, context);

    reading->docker = docker;
    reading->container = chain_own(reading, xstrdup(container));
    reading->path = chain_own(reading, xstrdup(path));
    reading->done = done;
    send_request(reading);
    return &reading->chain.job;
}
