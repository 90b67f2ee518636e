#include "protocol/build_context.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/backend/docker/image/dockerfile.h"
#include "protocol/dockerignore.h"

#define PARAM "dockerfile_dir"
#define DOCKERFILE "Dockerfile"
#define IGNORE_FILE ".dockerignore"
#define MAX_GIB 8
#define MAX_BYTES ((int64_t)MAX_GIB << 30)
#define MAX_ENTRIES 1000000
#define MAX_IGNORE_FILE (1 << 20)
#define MAX_DOCKERFILE (16 << 20)
#define PIECE_SIZE 65536

struct packing {
    const char *folder;
    struct dockerignore *ignore;
    struct archive *archive;
    int64_t bytes;
    size_t entries;
};

static struct error *unreadable(const struct packing *packing, const char *path, const char *why)
{
    return error_param(ERROR_INVALID_PARAMS, PARAM,
                       "`" PARAM "` is %s, where %s cannot be read: %s", packing->folder, path,
                       why);
}

static struct error *unsent(const struct packing *packing)
{
    const char *why = archive_error_string(packing->archive);

    return error_new(ERROR_ENGINE_ERROR, "%s could not be sent to the engine: %s", packing->folder,
                     why ? why : "the archive is not whole");
}

static struct error *check_folder(const char *folder)
{
    AUTO_FREE char *dockerfile = xasprintf("%s/" DOCKERFILE, folder);
    struct stat status;

    if (stat(folder, &status) < 0)
        return error_param(ERROR_INVALID_PARAMS, PARAM,
                           "`" PARAM "` is %s, which the daemon cannot open: %s", folder,
                           strerror(errno));
    if (!S_ISDIR(status.st_mode))
        return error_param(ERROR_INVALID_PARAMS, PARAM,
                           "`" PARAM "` is %s, a file: name the folder that holds the " DOCKERFILE,
                           folder);
    if (stat(dockerfile, &status) < 0 ? errno == ENOENT : !S_ISREG(status.st_mode))
        return error_param(ERROR_INVALID_PARAMS, PARAM,
                           "`" PARAM "` is %s, which holds no file named " DOCKERFILE, folder);
    return NULL;
}

/* A file that is not there is empty. */
static struct error *read_file(const struct packing *packing, const char *name, size_t limit,
                               struct buffer *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", packing->folder, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT ? NULL : unreadable(packing, name, strerror(errno));
    for (ssize_t size; (size = read(fd, buffer_reserve(text, PIECE_SIZE), PIECE_SIZE));) {
        if (size < 0 || (text->size += (size_t)size) > limit)
            return unreadable(packing, name, strerror(size < 0 ? errno : EFBIG));
    }
    return NULL;
}

static struct error *check_dockerfile(const struct packing *packing)
{
    AUTO_FREE char *path = xasprintf("%s/" DOCKERFILE, packing->folder);
    AUTO_BUFFER struct buffer text = {0};
    struct error *error = read_file(packing, DOCKERFILE, MAX_DOCKERFILE, &text);

    return error ? error : dockerfile_check(path, buffer_bytes(&text));
}

static struct error *load_ignore_file(struct packing *packing)
{
    AUTO_FREE char *specific = xasprintf("%s/" DOCKERFILE IGNORE_FILE, packing->folder);
    const char *name = access(specific, F_OK) == 0 ? DOCKERFILE IGNORE_FILE : IGNORE_FILE;
    AUTO_FREE char *path = xasprintf("%s/%s", packing->folder, name);
    AUTO_BUFFER struct buffer text = {0};
    struct error *error = read_file(packing, name, MAX_IGNORE_FILE, &text);

    return error ? error : dockerignore_parse(path, buffer_bytes(&text), &packing->ignore);
}

static struct error *count(struct packing *packing, int64_t size)
{
    bool too_many = ++packing->entries > MAX_ENTRIES;

    if (!too_many && size <= MAX_BYTES - packing->bytes) {
        packing->bytes += size;
        return NULL;
    }
    return error_with(error_param(ERROR_TOO_LARGE, PARAM,
                                  "`" PARAM "` is %s, which holds more than %d GiB or %d files: "
                                  "list what the build does not need in " IGNORE_FILE,
                                  packing->folder, MAX_GIB, MAX_ENTRIES),
                      "limit", json_integer(too_many ? MAX_ENTRIES : MAX_BYTES));
}

/* All is root's, as the docker command sends it. `target` is a link's, or NULL. */
static struct error *add_header(struct packing *packing, const char *path,
                                const struct stat *status, const char *target)
{
    int64_t size = S_ISREG(status->st_mode) ? status->st_size : 0;
    struct error *error = count(packing, size);

    if (error)
        return error;

    struct archive_entry *entry = xcheck(archive_entry_new());

    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, status->st_mode);
    archive_entry_set_size(entry, size);
    archive_entry_set_mtime(entry, status->st_mtime, 0);
    archive_entry_set_symlink(entry, target);
    if (archive_write_header(packing->archive, entry) < ARCHIVE_WARN)
        error = unsent(packing);
    archive_entry_free(entry);
    return error;
}

static struct error *add_file(struct packing *packing, const char *path, const FTSENT *found)
{
    AUTO_CLOSE int fd = open(found->fts_accpath, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct error *error = fd < 0 ? unreadable(packing, path, strerror(errno))
                                 : add_header(packing, path, found->fts_statp, NULL);
    char piece[PIECE_SIZE];

    for (off_t left = found->fts_statp->st_size; !error && left > 0;) {
        ssize_t size = read(fd, piece, left < PIECE_SIZE ? (size_t)left : PIECE_SIZE);

        if (size <= 0)
            return unreadable(packing, path, size < 0 ? strerror(errno) : "it is being changed");
        if (archive_write_data(packing->archive, piece, (size_t)size) != size)
            return unsent(packing);
        left -= size;
    }
    return error;
}

static struct error *add_link(struct packing *packing, const char *path, const FTSENT *found)
{
    char target[PATH_MAX + 1] = {0};

    if (readlink(found->fts_accpath, target, PATH_MAX) < 0)
        return unreadable(packing, path, strerror(errno));
    return add_header(packing, path, found->fts_statp, target);
}

static struct error *add(struct packing *packing, const char *path, const FTSENT *found)
{
    switch (found->fts_info) {
    case FTS_D:
        return add_header(packing, path, found->fts_statp, NULL);
    case FTS_F:
        return add_file(packing, path, found);
    case FTS_SL:
        return add_link(packing, path, found);
    case FTS_DNR:
    case FTS_NS:
    case FTS_ERR:
        return unreadable(packing, path, strerror(found->fts_errno));
    default:
        return NULL;
    }
}

/* The engine needs these two. If the rules exclude them, it keeps them from COPY itself. */
static bool is_sent(const struct packing *packing, const char *path)
{
    return !strcmp(path, DOCKERFILE) || !strcmp(path, IGNORE_FILE) ||
           !dockerignore_excludes(packing->ignore, path);
}

static struct error *add_tree(struct packing *packing)
{
    AUTO_FREE char *root = xasprintf("%s/.", packing->folder);
    FTS *walk = xcheck(fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL));
    struct error *error = NULL;
    FTSENT *found;

    while (!error && (found = fts_read(walk))) {
        bool is_root = found->fts_level == FTS_ROOTLEVEL;
        const char *path = is_root ? "." : found->fts_path + strlen(root) + 1;

        if (is_root ? found->fts_info != FTS_D : is_sent(packing, path))
            error = add(packing, path, found);
        else if (!is_root && found->fts_info == FTS_D &&
                 !dockerignore_may_include_below(packing->ignore, path))
            fts_set(walk, found, FTS_SKIP);
    }
    /* At the true end, fts_read() sets errno to 0. */
    if (!error && errno != 0)
        error = unreadable(packing, "a folder", strerror(errno));
    fts_close(walk);
    return error;
}

static struct error *pack(struct packing *packing, int output)
{
    /* GNU's format takes a name of any length as bytes, whatever the locale. */
    if (archive_write_set_format_gnutar(packing->archive) != ARCHIVE_OK ||
        archive_write_open_fd(packing->archive, output) != ARCHIVE_OK)
        return unsent(packing);

    struct error *error = add_tree(packing);

    if (!error && archive_write_close(packing->archive) != ARCHIVE_OK)
        error = unsent(packing);
    /* Or else freeing it would pad it into an archive that looks whole. */
    if (error)
        archive_write_fail(packing->archive);
    return error;
}

struct error *build_context_write(const char *folder, int output)
{
    struct packing packing = {.folder = folder};
    struct error *error;

    if ((error = check_folder(folder)) || (error = check_dockerfile(&packing)) ||
        (error = load_ignore_file(&packing)))
        return error;
    packing.archive = xcheck(archive_write_new());
    error = pack(&packing, output);
    archive_write_free(packing.archive);
    dockerignore_free(packing.ignore);
    return error;
}
