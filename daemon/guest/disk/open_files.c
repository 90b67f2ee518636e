#include "daemon/guest/disk/open_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/guest/base/descriptor.h"
#include "protocol/memory.h"

#define DELETED " (deleted)"
#define MEMORY_FILE "/memfd:"
/* Past this many, files are summed without being remembered, and may count more than once. */
#define MAX_REMEMBERED ((size_t)1 << 16)

struct open_file {
    struct file_id id;
    uint64_t size;
    uint64_t *sum; /* the one that it counts towards */
};

struct search {
    const struct disk_usage *usage;
    struct buffer files;
    struct open_files sum;
};

/* Nothing is asked of the file itself until it is known to be the sandbox's own. */
static void visit_descriptor(struct search *search, int process, int descriptors, const char *name)
{
    char path[PATH_MAX + sizeof(DELETED)] = "/";
    ssize_t length = readlinkat(descriptors, name, path, sizeof(path) - 1);
    struct stat status;

    if (path[0] != '/' || strncmp(path, MEMORY_FILE, strlen(MEMORY_FILE)) == 0)
        return;

    const struct mount *mount = mounts_holding_for(search->usage->mounts, process, name);
    const struct storage_area *area =
        mount ? storage_find_watched(search->usage->storage, mount->id) : NULL;
    if (!area || fstatat(descriptors, name, &status, 0) < 0 || !S_ISREG(status.st_mode))
        return;

    /* An overlay may go on reporting the one link of a file that is gone. */
    bool marked =
        length > (ssize_t)strlen(DELETED) && strcmp(path + length - strlen(DELETED), DELETED) == 0;
    bool deleted = status.st_nlink == 0 || (marked && status.st_nlink == 1);
    struct open_file file = {{status.st_dev, status.st_ino},
                             disk_usage_size(search->usage, area, &status),
                             deleted ? &search->sum.deleted : &search->sum.named};

    if (mount->is_gvisor_overlay) {
        if (!disk_usage_is_pending(search->usage, &status))
            return;
        file.size = (uint64_t)status.st_blocks * DEV_BSIZE;
        file.sum = &search->sum.pending;
    }
    if (file.size > 0 && search->files.size < MAX_REMEMBERED * sizeof(file))
        buffer_append(&search->files, &file, sizeof(file));
    else if (deleted)
        *file.sum += file.size;
}

static void visit_process(struct search *search, int processes, const char *pid)
{
    AUTO_CLOSE int process = openat(processes, pid, O_PATH | O_CLOEXEC);
    struct stat status;

    if (process < 0 || fstat(process, &status) < 0)
        return;
    disk_usage_act_as(status.st_uid, status.st_gid);

    DIR *descriptors = descriptor_open_folder(process, "fd");
    if (!descriptors)
        return;
    for (const struct dirent *entry; (entry = readdir(descriptors));)
        if (entry->d_name[0] != '.')
            visit_descriptor(search, process, dirfd(descriptors), entry->d_name);
    closedir(descriptors);
}

static int compare(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct file_id));
}

static void add_each_once(struct search *search)
{
    struct open_file *files = (struct open_file *)search->files.data;
    size_t count = search->files.size / sizeof(*files);

    if (count > 0)
        qsort(files, count, sizeof(*files), compare);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || compare(&files[i - 1], &files[i]) != 0)
            *files[i].sum += files[i].size;
}

struct open_files open_files_measure(const struct disk_usage *usage)
{
    struct search search = {usage};
    DIR *processes = opendir("/proc");

    if (!processes)
        return search.sum;
    for (const struct dirent *entry; (entry = readdir(processes));)
        if (strtol(entry->d_name, NULL, 10) > 1)
            visit_process(&search, dirfd(processes), entry->d_name);
    closedir(processes);
    disk_usage_act_as(getuid(), getgid());
    add_each_once(&search);
    buffer_clear(&search.files);
    return search.sum;
}
