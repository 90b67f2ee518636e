/* Without capabilities, most of the kernel is closed already. This closes much of the rest. */
#include "daemon/backend/local/seccomp_filter.h"

#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "protocol/memory.h"

#define REFUSE SCMP_ACT_ERRNO(EPERM)

static const char *const refused_calls[] = {
    "acct",
    "add_key",
    "bpf",
    "chroot",
    "clock_settime",
    "delete_module",
    "fanotify_init",
    "finit_module",
    "fsconfig",
    "fsmount",
    "fsopen",
    "fspick",
    "init_module",
    "ioperm",
    "iopl",
    "kcmp",
    "kexec_file_load",
    "kexec_load",
    "keyctl",
    "migrate_pages",
    "modify_ldt",
    "mount",
    "mount_setattr",
    "move_mount",
    "move_pages",
    "open_by_handle_at",
    "open_tree",
    "perf_event_open",
    "pivot_root",
    "quotactl",
    "reboot",
    "request_key",
    "setns",
    "settimeofday",
    "swapoff",
    "swapon",
    "syslog",
    "umount2",
    "uselib",
    "userfaultfd",
    "vhangup",
};

/* A filter cannot see what these are asked. Programs that find them missing use older calls. */
static const char *const hidden_calls[] = {"clone3", "io_uring_enter", "io_uring_register",
                                           "io_uring_setup"};

static const scmp_datum_t namespace_flags[] = {CLONE_NEWCGROUP, CLONE_NEWIPC, CLONE_NEWNET,
                                               CLONE_NEWNS,     CLONE_NEWPID, CLONE_NEWUSER,
                                               CLONE_NEWUTS};

static const scmp_datum_t terminal_requests[] = {TIOCSTI, TIOCLINUX};

/* These return 0 or a negative errno, as libseccomp does. */

static int add_calls(scmp_filter_ctx filter, uint32_t action, const char *const *names,
                     size_t count)
{
    int result = 0;

    for (size_t i = 0; result == 0 && i < count; i++)
        result = seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(names[i]), 0);
    return result;
}

static int add_namespaces(scmp_filter_ctx filter)
{
    int result = 0;

    for (size_t i = 0; result == 0 && i < COUNT_OF(namespace_flags); i++) {
        struct scmp_arg_cmp has_flag =
            SCMP_A0(SCMP_CMP_MASKED_EQ, namespace_flags[i], namespace_flags[i]);

        result = seccomp_rule_add(filter, REFUSE, SCMP_SYS(clone), 1, has_flag);
        if (result == 0)
            result = seccomp_rule_add(filter, REFUSE, SCMP_SYS(unshare), 1, has_flag);
    }
    return result;
}

/* The kernel ignores the upper half of a request. */
static int add_terminals(scmp_filter_ctx filter)
{
    int result = 0;

    for (size_t i = 0; result == 0 && i < COUNT_OF(terminal_requests); i++)
        result = seccomp_rule_add(filter, REFUSE, SCMP_SYS(ioctl), 1,
                                  SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, terminal_requests[i]));
    return result;
}

/* Some families, such as vsock, reach past a network namespace. */
static int add_sockets(scmp_filter_ctx filter)
{
    uint32_t action = SCMP_ACT_ERRNO(EAFNOSUPPORT);
    int result =
        seccomp_rule_add(filter, action, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));

    for (scmp_datum_t family = AF_INET + 1; result == 0 && family < AF_NETLINK; family++)
        if (family != AF_INET6)
            result =
                seccomp_rule_add(filter, action, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_EQ, family));
    return result;
}

int seccomp_filter_open(void)
{
    AUTO_CLOSE int fd = memfd_create("seccomp", 0);

    if (fd < 0)
        return -1;

    scmp_filter_ctx filter = xcheck(seccomp_init(SCMP_ACT_ALLOW));
    int result;
    bool failed = (result = add_calls(filter, REFUSE, refused_calls, COUNT_OF(refused_calls))) ||
                  (result = add_calls(filter, SCMP_ACT_ERRNO(ENOSYS), hidden_calls,
                                      COUNT_OF(hidden_calls))) ||
                  (result = add_namespaces(filter)) || (result = add_terminals(filter)) ||
                  (result = add_sockets(filter)) || (result = seccomp_export_bpf(filter, fd));

    seccomp_release(filter);
    errno = -result;
    return failed || lseek(fd, 0, SEEK_SET) < 0 ? -1 : TAKE_FD(fd);
}
