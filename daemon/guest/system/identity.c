#include "daemon/guest/system/identity.h"

#include <errno.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/guest/base/failure.h"
#include "daemon/guest/ipc/worker_request.h"
#include "protocol/memory.h"

/* From <linux/capability.h>, which musl does not have. */
#define CAPABILITY_VERSION_3 0x20080522
#define CAPABILITY_CHOWN (UINT64_C(1) << 0)
#define CAPABILITY_DAC_OVERRIDE (UINT64_C(1) << 1)
#define CAPABILITY_FOWNER (UINT64_C(1) << 3)
#define CAPABILITY_KILL (UINT64_C(1) << 5)
#define CAPABILITY_SETGID (UINT64_C(1) << 6)
#define CAPABILITY_SETUID (UINT64_C(1) << 7)
#define CAPABILITY_BITS 64

#define FILE_CAPABILITIES (CAPABILITY_CHOWN | CAPABILITY_DAC_OVERRIDE | CAPABILITY_FOWNER)
#define NO_GROUP 65534

struct capability_header {
    uint32_t version;
    int pid;
};

struct capability_word {
    uint32_t effective;
    uint32_t permitted;
    uint32_t inheritable;
};

static uint64_t held_capabilities(void)
{
    struct capability_header header = {CAPABILITY_VERSION_3};
    struct capability_word words[2] = {0};

    syscall(SYS_capget, &header, words);
    return words[0].permitted | (uint64_t)words[1].permitted << 32;
}

/* With nothing inheritable, the ambient set is empty too. */
static bool hold_only(uint64_t capabilities)
{
    struct capability_header header = {CAPABILITY_VERSION_3};
    uint32_t low = (uint32_t)capabilities;
    uint32_t high = (uint32_t)(capabilities >> 32);
    struct capability_word words[2] = {{low, low}, {high, high}};

    return syscall(SYS_capset, &header, words) == 0;
}

static bool bound_capabilities(uint64_t allowed)
{
    for (unsigned long bit = 0; bit < CAPABILITY_BITS; bit++) {
        int present = allowed >> bit & 1 ? 0 : prctl(PR_CAPBSET_READ, bit, 0UL, 0UL, 0UL);

        if (present < 0)
            break;
        /* One who holds nothing and can gain nothing has no use for a bounding set. */
        if (present && prctl(PR_CAPBSET_DROP, bit, 0UL, 0UL, 0UL) < 0)
            return held_capabilities() == 0 && prctl(PR_GET_NO_NEW_PRIVS, 0UL, 0UL, 0UL, 0UL) == 1;
    }
    return true;
}

static bool set_groups(struct bytes identity)
{
    AUTO_BUFFER struct buffer groups = {0};
    struct bytes unaligned;

    if (message_next_bytes(&identity, WORKER_FIELD_GROUPS, &unaligned))
        buffer_append(&groups, unaligned.data, unaligned.size);
    return setgroups(groups.size / sizeof(gid_t), (const gid_t *)groups.data) == 0;
}

/* A process with the same ids in every place could set PID 1's resource limits, and so end it. */
void identity_shield(void)
{
    setresgid((gid_t)-1, (gid_t)-1, getgid() == NO_GROUP ? NO_GROUP - 1 : NO_GROUP);
    prctl(PR_SET_DUMPABLE, 0UL, 0UL, 0UL, 0UL);
}

static bool assume(struct bytes identity, bool shielded)
{
    uid_t uid = (uid_t)message_number(identity, WORKER_FIELD_UID, getuid());
    gid_t gid = (gid_t)message_number(identity, WORKER_FIELD_GID, getgid());
    uint64_t allowed = message_number(identity, FIELD_CAPABILITIES, 0);
    bool same_ids = uid == getuid() && gid == getgid();
    bool elevated = message_has(identity, FIELD_ELEVATED) && identity_can_switch_user(allowed);
    uint64_t kept = uid == 0 ? allowed : elevated ? allowed & FILE_CAPABILITIES : 0;

    if (elevated && prctl(PR_SET_KEEPCAPS, 1UL, 0UL, 0UL, 0UL) < 0)
        return false;
    if (!bound_capabilities(allowed))
        return false;
    /* A guest that was started as the user keeps the groups that the engine gave it. */
    if (!set_groups(identity) && !(same_ids && errno == EPERM))
        return false;
    if (setresgid(gid, gid, gid) < 0)
        return false;
    if (shielded)
        identity_shield();
    if (setresuid(uid, uid, uid) < 0 || !hold_only(kept & held_capabilities()))
        return false;
    return prctl(PR_SET_DUMPABLE, 0UL, 0UL, 0UL, 0UL) == 0;
}

bool identity_assume(struct bytes identity)
{
    return assume(identity, false);
}

bool identity_assume_shielded(struct bytes identity)
{
    return assume(identity, true);
}

void identity_set_elevated(bool elevated)
{
    struct capability_header header = {CAPABILITY_VERSION_3};
    uint32_t held = (uint32_t)held_capabilities();
    struct capability_word words[2] = {{elevated ? held : 0, held}};

    if (held && syscall(SYS_capset, &header, words) < 0)
        failure_fatal("cannot change the worker's rights");
}

bool identity_is_elevated(void)
{
    struct capability_header header = {CAPABILITY_VERSION_3};
    struct capability_word words[2] = {0};

    /* Only an elevated worker has that flag, whatever capabilities the guest started with. */
    return prctl(PR_GET_KEEPCAPS, 0UL, 0UL, 0UL, 0UL) == 1 &&
           syscall(SYS_capget, &header, words) == 0 && words[0].effective != 0;
}

bool identity_can_switch_user(uint64_t capabilities)
{
    /* With no capabilities to give, PID 1 becomes the user, and needs none to send signals. */
    uint64_t needed = CAPABILITY_SETUID | CAPABILITY_SETGID | (capabilities ? CAPABILITY_KILL : 0);

    return (held_capabilities() & needed) == needed;
}

bool identity_can_kill_commands(uint64_t capabilities)
{
    uint64_t held = held_capabilities();

    return !(capabilities & held & CAPABILITY_SETUID) || (held & CAPABILITY_KILL);
}
