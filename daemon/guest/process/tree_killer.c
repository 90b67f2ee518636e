#include "daemon/guest/process/tree_killer.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/guest/system/procfs.h"
#include "protocol/buffer.h"

#define FIRST_INTERVAL MILLISECOND
#define LONGEST_INTERVAL (50 * MILLISECOND)
/* A walk is not atomic: one can miss a process that forks and exits under it. */
#define EMPTY_WALKS_NEEDED 3

struct tree_killer {
    struct loop *loop;
    struct procfs *procfs;
    tree_killer_is_worker_fn *is_worker;
    void *context;
    struct list kills;
    struct timer timer;
    uint64_t held_since;   /* 0 unless it is held */
    struct buffer scanned; /* struct entry, by rising pid, during a scan */
};

struct tree_kill {
    struct tree_killer *killer;
    struct list link;
    struct process_tree tree;
    loop_fn *gone;
    void *context;

    uint64_t began;
    uint64_t deadline;
    bool sent_sigterm; /* SIGTERM has been sent */
    bool forceful;     /* the grace is over */
    bool orphaned;
    pid_t command;

    uint64_t interval;
    bool found; /* by the last scan */
    unsigned empty_walks;
    pid_t last_group;
};

struct entry {
    struct process process;
    struct tree_kill *owner;
};

static int compare_pid(const void *pid, const void *entry)
{
    return *(const pid_t *)pid - ((const struct entry *)entry)->process.pid;
}

static struct tree_kill *owner_of_pid(const struct tree_killer *killer, pid_t pid)
{
    size_t count = killer->scanned.size / sizeof(struct entry);
    const struct entry *entry =
        count ? bsearch(&pid, killer->scanned.data, count, sizeof(*entry), compare_pid) : NULL;

    return entry ? entry->owner : NULL;
}

static struct tree_kill *owner_of_orphan(struct tree_killer *killer, const struct process *orphan)
{
    bool inspected = false;
    uint32_t tag = 0;

    LIST_FOREACH(kill, &killer->kills, struct tree_kill, link) {
        if (!kill->orphaned)
            continue;
        if (!inspected && killer->is_worker(killer->context, orphan->pid))
            return NULL;
        if (!inspected)
            tag = procfs_tag(killer->procfs, orphan->pid);
        inspected = true;
        if (orphan->pid == kill->command ||
            (tag ? tag == kill->tree.tag : orphan->started >= kill->tree.started))
            return kill;
    }
    return NULL;
}

static struct tree_kill *owner_of(struct tree_killer *killer, const struct process *process)
{
    if (process->parent == 1)
        return owner_of_orphan(killer, process);
    LIST_FOREACH(kill, &killer->kills, struct tree_kill, link)
        if (!kill->orphaned && process->parent == kill->tree.worker)
            return kill;
    return owner_of_pid(killer, process->parent);
}

/*
 * SIGKILL goes out during the walk, while the process has had no time to fork and leave. It goes
 * to the group too, which no fork can outrun: a command has its own session, so a member's group
 * holds only members.
 */
static void add_member(struct tree_kill *owner, struct entry *entry)
{
    pid_t group = entry->process.group;

    entry->owner = owner;
    owner->found = true;
    if (!owner->forceful)
        return;
    if (group > 1 && group != owner->tree.worker && group != owner->last_group)
        kill(-group, SIGKILL);
    owner->last_group = group;
    kill(entry->process.pid, SIGKILL);
}

static void visit(void *context, const struct process *process)
{
    struct tree_killer *killer = context;
    struct entry entry = {*process};
    struct tree_kill *owner = owner_of(killer, process);

    if (owner)
        add_member(owner, &entry);
    buffer_append(&killer->scanned, &entry, sizeof(entry));
}

/* Once pids have wrapped around, the walk meets a child before its parent. */
static bool add_early_children(struct tree_killer *killer, struct entry *entries, size_t count)
{
    bool added = false;

    for (size_t i = 0; i < count; i++) {
        struct tree_kill *owner =
            entries[i].owner ? NULL : owner_of_pid(killer, entries[i].process.parent);

        if (owner) {
            add_member(owner, &entries[i]);
            added = true;
        }
    }
    return added;
}

/* The caller clears `scanned`. */
static struct entry *scan_processes(struct tree_killer *killer, size_t *count)
{
    procfs_walk(killer->procfs, visit, killer);

    struct entry *entries = (struct entry *)killer->scanned.data;
    *count = killer->scanned.size / sizeof(*entries);
    while (add_early_children(killer, entries, *count))
        continue;
    return entries;
}

/* SIGTERM waits for the end of the walk, so that what a handler starts is left to do its work. */
static void signal_members(struct tree_killer *killer)
{
    size_t count;
    const struct entry *entries = scan_processes(killer, &count);

    for (size_t i = 0; i < count; i++) {
        if (entries[i].owner && !entries[i].owner->sent_sigterm) {
            kill(entries[i].process.pid, SIGTERM);
            kill(entries[i].process.pid, SIGCONT);
        }
    }
    buffer_clear(&killer->scanned);
}

bool tree_killer_signal(struct tree_killer *killer, const struct process_tree *tree, pid_t orphan,
                        int signal)
{
    struct tree_kill target = {killer, .tree = *tree, .orphaned = orphan != 0, .command = orphan};
    size_t count;

    list_prepend(&killer->kills, &target.link);

    const struct entry *entries = scan_processes(killer, &count);
    for (size_t i = 0; i < count; i++)
        if (entries[i].owner == &target)
            kill(entries[i].process.pid, signal);
    buffer_clear(&killer->scanned);
    list_remove(&target.link);
    return target.found;
}

static void schedule(struct tree_kill *kill, uint64_t due)
{
    struct tree_killer *killer = kill->killer;

    if (!loop_timer_is_set(&killer->timer) || due < killer->timer.due)
        loop_set_timer(killer->loop, &killer->timer, due);
}

static void plan_next_scan(struct tree_kill *kill, uint64_t now)
{
    uint64_t poll = now + kill->interval;

    kill->interval = MIN(2 * kill->interval, LONGEST_INTERVAL);
    if (!kill->sent_sigterm || kill->forceful)
        schedule(kill, poll);
    else
        schedule(kill, kill->orphaned ? MIN(poll, kill->deadline) : kill->deadline);
}

static void scan(void *context)
{
    struct tree_killer *killer = context;
    uint64_t now = loop_now();

    if (killer->held_since)
        return;
    LIST_FOREACH(kill, &killer->kills, struct tree_kill, link) {
        if (kill->sent_sigterm && !kill->forceful && now >= kill->deadline) {
            kill->forceful = true;
            kill->interval = FIRST_INTERVAL;
        }
        kill->found = false;
        kill->last_group = 0;
    }
    signal_members(killer);

    now = loop_now();
    LIST_FOREACH(kill, &killer->kills, struct tree_kill, link) {
        kill->sent_sigterm |= kill->found || now >= kill->deadline;
        kill->empty_walks = kill->orphaned && !kill->found ? kill->empty_walks + 1 : 0;
        if (kill->empty_walks < EMPTY_WALKS_NEEDED) {
            plan_next_scan(kill, now);
            continue;
        }
        list_remove(&kill->link);
        kill->gone(kill->context);
    }
}

void tree_killer_hold(struct tree_killer *killer, bool held)
{
    uint64_t now = loop_now();
    uint64_t since = TAKE_LEAVING(killer->held_since, held ? now : 0);

    if (!since)
        return;
    LIST_FOREACH(kill, &killer->kills, struct tree_kill, link) {
        kill->deadline += now - MAX(since, kill->began);
        schedule(kill, now);
    }
}

struct tree_killer *tree_killer_new(struct loop *loop, tree_killer_is_worker_fn *is_worker,
                                    void *context)
{
    struct tree_killer *killer = xmalloc(sizeof(*killer));

    *killer =
        (struct tree_killer){loop, procfs_open(), is_worker, context, .timer = {scan, killer}};
    list_init(&killer->kills);
    return killer;
}

struct full_scan {
    struct tree_killer *killer;
    bool kills;
    bool found;
};

static void visit_any(void *context, const struct process *process)
{
    struct full_scan *scan = context;
    struct tree_killer *killer = scan->killer;

    if (process->parent == 1 && killer->is_worker(killer->context, process->pid))
        return;
    scan->found = true;
    if (!scan->kills)
        return;
    if (process->group > 1 && !killer->is_worker(killer->context, process->group))
        kill(-process->group, SIGKILL);
    kill(process->pid, SIGKILL);
}

static bool scan_all(struct tree_killer *killer, bool kills)
{
    struct full_scan scan = {killer, kills};

    procfs_walk(killer->procfs, visit_any, &scan);
    return scan.found;
}

bool tree_killer_finds_any(struct tree_killer *killer)
{
    return scan_all(killer, false);
}

bool tree_killer_kill_all(struct tree_killer *killer)
{
    return scan_all(killer, true);
}

struct tree_kill *tree_kill_start(struct tree_killer *killer, const struct process_tree *tree,
                                  uint64_t grace, loop_fn *gone, void *context)
{
    struct tree_kill *kill = xmalloc(sizeof(*kill));
    uint64_t now = loop_now();

    *kill = (struct tree_kill){killer, .tree = *tree, .gone = gone, .context = context};
    kill->began = now;
    kill->deadline = now + grace;
    kill->interval = FIRST_INTERVAL;
    list_append(&killer->kills, &kill->link);
    schedule(kill, now);
    return kill;
}

void tree_kill_shorten_grace(struct tree_kill *kill, uint64_t grace)
{
    uint64_t deadline = loop_now() + grace;

    if (deadline < kill->deadline) {
        kill->deadline = deadline;
        schedule(kill, deadline);
    }
}

void tree_kill_set_orphaned(struct tree_kill *kill, pid_t command)
{
    kill->orphaned = true;
    kill->command = command;
    kill->interval = FIRST_INTERVAL;
    schedule(kill, loop_now());
}

void tree_kill_free(struct tree_kill *kill)
{
    if (!kill)
        return;
    list_remove(&kill->link);
    if (list_empty(&kill->killer->kills))
        loop_stop_timer(&kill->killer->timer);
    free(kill);
}
