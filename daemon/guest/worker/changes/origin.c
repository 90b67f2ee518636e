#include "daemon/guest/worker/changes/origin.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "daemon/guest/system/gvisor.h"
#include "protocol/memory.h"
#include "protocol/tar_format.h"

static bool has_type(const struct mount *mount, const char *type)
{
    return strncmp(mount->system, type, strlen(type)) == 0 && mount->system[strlen(type)] == ' ';
}

/* The mount shows the option only where it is not the default. */
static bool redirects_folders(const struct mount *overlay)
{
    if (strstr(overlay->system, ",redirect_dir="))
        return strstr(overlay->system, ",redirect_dir=on");

    AUTO_CLOSE int file = open("/sys/module/overlay/parameters/redirect_dir", O_RDONLY | O_CLOEXEC);
    char answer;

    return file < 0 || read(file, &answer, 1) != 1 || answer != 'N';
}

/* An overlay that refuses such a rename has `mv` copy the folder, and gVisor's copies it itself. */
struct origin origin_find(uint64_t nanoseconds, const struct mount *root)
{
    bool is_overlay = has_type(root, "overlay") && !gvisor_is_kernel();

    return (struct origin){
        .time = {(time_t)(nanoseconds / TAR_NANOSECONDS), (long)(nanoseconds % TAR_NANOSECONDS)},
        .moves_folders = is_overlay
                             ? redirects_folders(root)
                             : !root->is_gvisor_overlay && !has_type(root, "fuse.fuse-overlayfs"),
        .marks_parents = is_overlay,
    };
}

/* Some file systems keep only seconds. */
bool origin_has_changed(const struct origin *origin, const struct stat *status)
{
    const struct timespec *changed = &status->st_ctim;

    if (changed->tv_sec != origin->time.tv_sec)
        return changed->tv_sec > origin->time.tv_sec;
    return changed->tv_nsec == 0 || changed->tv_nsec >= origin->time.tv_nsec;
}

/*
 * An overlay copies a file up together with the folders above it, which so get a new ctime. The
 * engine may have had that done before the start, but a folder that is in two layers has one link.
 */
bool origin_may_hold_changes(const struct origin *origin, const struct stat *folder)
{
    return !origin->marks_parents || folder->st_nlink == 1 || origin_has_changed(origin, folder);
}
