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

struct killer {
    struct loop *loop;
    struct procfs *procfs;
    killer_is_worker_fn *is_worker;
    void *context;
    struct list kills;
    struct timer timer;
    struct buffer census; /* struct entry, by rising pid, during a sweep */
};

struct kill {
    struct killer *killer;
    struct list link;
    struct tree tree;
    loop_fn *gone;
    void *context;

    uint64_t deadline;
    bool warned;   /* SIGTERM has been sent */
    bool forceful; /* the grace is over */
    bool orphaned;
    pid_t command;

    uint64_t interval;
    bool found; /* by the last sweep */
    unsigned empty_walks;
    pid_t last_group;
};

struct entry {
    struct process process;
    struct kill *owner;
};

static int compare_pid(const void *pid, const void *entry)
{
    return *(const pid_t *)pid - ((const struct entry *)entry)->process.pid;
}

static struct kill *owner_of_pid(const struct killer *killer, pid_t pid)
{
    size_t count = killer->census.size / sizeof(struct entry);
    const struct entry *entry =
        count ? bsearch(&pid, killer->census.data, count, sizeof(*entry), compare_pid) : NULL;

    return entry ? entry->owner : NULL;
}

static struct kill *owner_of_stray(struct killer *killer, const struct process *stray)
{
    bool inspected = false;
    uint32_t tag = 0;

    LIST_FOREACH(kill, &killer->kills, struct kill, link) {
        if (!kill->orphaned)
            continue;
        if (!inspected && killer->is_worker(killer->context, stray->pid))
            return NULL;
        if (!inspected)
            tag = procfs_tag(killer->procfs, stray->pid);
        inspected = true;
        if (stray->pid == kill->command ||
            (tag ? tag == kill->tree.tag : stray->started >= kill->tree.started))
            return kill;
    }
    return NULL;
}

static struct kill *owner_of(struct killer *killer, const struct process *process)
{
    if (process->parent == 1)
        return owner_of_stray(killer, process);
    LIST_FOREACH(kill, &killer->kills, struct kill, link)
        if (!kill->orphaned && process->parent == kill->tree.worker)
            return kill;
    return owner_of_pid(killer, process->parent);
}

/*
 * SIGKILL goes out during the walk, while the process has had no time to fork and leave. It goes
 * to the group too, which no fork can outrun: a command has its own session, so a member's group
 * holds only members.
 */
static void claim(struct kill *owner, struct entry *entry)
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
    struct killer *killer = context;
    struct entry entry = {*process};
    struct kill *owner = owner_of(killer, process);

    if (owner)
        claim(owner, &entry);
    buffer_append(&killer->census, &entry, sizeof(entry));
}

/* Once pids have wrapped around, the walk meets a child before its parent. */
static bool claim_early_children(struct killer *killer, struct entry *entries, size_t count)
{
    bool claimed = false;

    for (size_t i = 0; i < count; i++) {
        struct kill *owner =
            entries[i].owner ? NULL : owner_of_pid(killer, entries[i].process.parent);

        if (owner) {
            claim(owner, &entries[i]);
            claimed = true;
        }
    }
    return claimed;
}

/* SIGTERM waits for the end of the walk, so that what a handler starts is left to do its work. */
static void warn(const struct entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (entries[i].owner && !entries[i].owner->warned) {
            kill(entries[i].process.pid, SIGTERM);
            kill(entries[i].process.pid, SIGCONT);
        }
    }
}

/* The caller clears the census. */
static struct entry *take_census(struct killer *killer, size_t *count)
{
    procfs_walk(killer->procfs, visit, killer);

    struct entry *entries = (struct entry *)killer->census.data;
    *count = killer->census.size / sizeof(*entries);
    while (claim_early_children(killer, entries, *count))
        continue;
    return entries;
}

static void signal_members(struct killer *killer)
{
    size_t count;
    const struct entry *entries = take_census(killer, &count);

    warn(entries, count);
    buffer_clear(&killer->census);
}

void killer_signal(struct killer *killer, const struct tree *tree, pid_t orphan, int signal)
{
    struct kill target = {killer, .tree = *tree, .orphaned = orphan != 0, .command = orphan};
    size_t count;

    list_prepend(&killer->kills, &target.link);

    const struct entry *entries = take_census(killer, &count);
    for (size_t i = 0; i < count; i++)
        if (entries[i].owner == &target)
            kill(entries[i].process.pid, signal);
    buffer_clear(&killer->census);
    list_remove(&target.link);
}

static void schedule(struct kill *kill, uint64_t due)
{
    struct killer *killer = kill->killer;

    if (!loop_timer_is_set(&killer->timer) || due < killer->timer.due)
        loop_set_timer(killer->loop, &killer->timer, due);
}

static void plan_next_sweep(struct kill *kill, uint64_t now)
{
    uint64_t poll = now + kill->interval;

    kill->interval = MIN(2 * kill->interval, LONGEST_INTERVAL);
    if (!kill->warned || kill->forceful)
        schedule(kill, poll);
    else
        schedule(kill, kill->orphaned ? MIN(poll, kill->deadline) : kill->deadline);
}

static void sweep(void *context)
{
    struct killer *killer = context;
    uint64_t now = loop_now();

    LIST_FOREACH(kill, &killer->kills, struct kill, link) {
        if (kill->warned && !kill->forceful && now >= kill->deadline) {
            kill->forceful = true;
            kill->interval = FIRST_INTERVAL;
        }
        kill->found = false;
        kill->last_group = 0;
    }
    signal_members(killer);

    now = loop_now();
    LIST_FOREACH(kill, &killer->kills, struct kill, link) {
        kill->warned |= kill->found || now >= kill->deadline;
        kill->empty_walks = kill->orphaned && !kill->found ? kill->empty_walks + 1 : 0;
        if (kill->empty_walks < EMPTY_WALKS_NEEDED) {
            plan_next_sweep(kill, now);
            continue;
        }
        list_remove(&kill->link);
        kill->gone(kill->context);
    }
}

struct killer *killer_new(struct loop *loop, killer_is_worker_fn *is_worker, void *context)
{
    struct killer *killer = xmalloc(sizeof(*killer));

    *killer = (struct killer){loop, procfs_open(), is_worker, context, .timer = {sweep, killer}};
    list_init(&killer->kills);
    return killer;
}

struct roundup {
    struct killer *killer;
    bool kills;
    bool found;
};

static void round_up(void *context, const struct process *process)
{
    struct roundup *roundup = context;
    struct killer *killer = roundup->killer;

    if (process->parent == 1 && killer->is_worker(killer->context, process->pid))
        return;
    roundup->found = true;
    if (!roundup->kills)
        return;
    if (process->group > 1 && !killer->is_worker(killer->context, process->group))
        kill(-process->group, SIGKILL);
    kill(process->pid, SIGKILL);
}

static bool round_up_all(struct killer *killer, bool kills)
{
    struct roundup roundup = {killer, kills};

    procfs_walk(killer->procfs, round_up, &roundup);
    return roundup.found;
}

bool killer_finds_any(struct killer *killer)
{
    return round_up_all(killer, false);
}

bool killer_kill_all(struct killer *killer)
{
    return round_up_all(killer, true);
}

struct kill *kill_start(struct killer *killer, const struct tree *tree, uint64_t grace,
                        loop_fn *gone, void *context)
{
    struct kill *kill = xmalloc(sizeof(*kill));
    uint64_t now = loop_now();

    *kill = (struct kill){killer, .tree = *tree, .gone = gone, .context = context};
    kill->deadline = now + grace;
    kill->interval = FIRST_INTERVAL;
    list_append(&killer->kills, &kill->link);
    schedule(kill, now);
    return kill;
}

void kill_hasten(struct kill *kill, uint64_t grace)
{
    uint64_t deadline = loop_now() + grace;

    if (deadline < kill->deadline) {
        kill->deadline = deadline;
        schedule(kill, deadline);
    }
}

void kill_orphan(struct kill *kill, pid_t command)
{
    kill->orphaned = true;
    kill->command = command;
    kill->interval = FIRST_INTERVAL;
    schedule(kill, loop_now());
}

void kill_free(struct kill *kill)
{
    if (!kill)
        return;
    list_remove(&kill->link);
    if (list_empty(&kill->killer->kills))
        loop_stop_timer(&kill->killer->timer);
    free(kill);
}
