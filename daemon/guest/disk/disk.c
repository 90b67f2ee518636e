#include "daemon/guest/disk/disk.h"

#include <sys/param.h>

#include "daemon/guest/disk/usage_thread.h"

#define MEBIBYTE ((uint64_t)1 << 20)
/* Polls are spaced so that a writer this fast is seen at about the time it reaches the ceiling. */
#define FASTEST_BYTES_PER_MICROSECOND 2048
#define SHORTEST_POLL (10 * MILLISECOND)
#define LONGEST_POLL (500 * MILLISECOND)
/* Neighbours who free space can hide growth. Audits assume that they hide no more than this. */
#define HIDDEN_BYTES_PER_MICROSECOND 64
#define SHORTEST_AUDIT (2 * SECOND)
#define AUDIT_REST_FACTOR 50
/* What a sandbox that is over the limit may add: removing an image's file takes space too. */
#define SLACK MEBIBYTE
/* A process that is stuck in the kernel outlives any number of them. */
#define MAX_KILL_ROUNDS 100
#define KILL_INTERVAL (5 * MILLISECOND)
/* A file's last block, and its entry in a folder. */
#define FILE_OVERHEAD ((uint64_t)16 << 10)
#define SMALL_WRITE ((uint64_t)64 << 10)
#define LARGEST_EXTRA_GRANT (8 * MEBIBYTE)

enum state {
    STATE_WATCHING,
    STATE_KILLING,
    STATE_REBASING, /* a measurement with no command running is to set the ceiling */
};

struct disk {
    struct loop *loop;
    struct worker_pool *pool;
    struct storage *storage;
    struct usage_thread *usage_thread; /* NULL if nothing is watched */
    struct disk_usage usage;
    uint64_t limit;
    bool watches_folder;

    enum state state;
    uint64_t ceiling;
    uint64_t used;       /* as last measured */
    bool is_stale;       /* something has run since that began */
    uint64_t risk;       /* what may have been added since that began */
    uint64_t free_space; /* at the last poll */
    uint64_t overruns;
    unsigned kill_rounds;

    uint64_t begun; /* measurements */
    uint64_t ended;
    uint64_t risk_measured; /* the part of `risk` that the one under way will settle */
    uint64_t began_at;
    uint64_t duration;
    uint64_t busy_time; /* since then */
    uint64_t polled_at;

    struct list users;
    struct list waiting;
    struct timer poll;
    struct timer kill_round;
};

static uint64_t less(uint64_t amount, uint64_t part)
{
    return amount > part ? amount - part : 0;
}

static uint64_t headroom(const struct disk *disk)
{
    return less(disk->ceiling, disk->used + disk->risk);
}

static void read_free_space(struct disk *disk)
{
    uint64_t free_space = storage_free_space(disk->storage);

    disk->risk += less(disk->free_space, free_space);
    /* Over the limit, what is removed must lower the ceiling before it can be written again. */
    if (disk->used > disk->limit)
        disk->risk += less(free_space, disk->free_space);
    disk->free_space = free_space;
}

static void measure(struct disk *disk)
{
    if (disk->begun > disk->ended || disk->state == STATE_KILLING)
        return;
    disk->begun++;
    disk->is_stale = false;
    disk->began_at = loop_now();
    disk->busy_time = 0;
    disk->risk_measured = disk->risk;
    disk->usage.enough = disk->state == STATE_REBASING ? UINT64_MAX : disk->ceiling;
    LIST_FOREACH(user, &disk->users, struct disk_user, link)
        if (user->space.size > 0)
            buffer_append(&disk->usage.pending_writes,
                          &(struct file_id){user->space.device, user->space.inode},
                          sizeof(struct file_id));
    usage_thread_start(disk->usage_thread);
}

static void kill_round(void *context)
{
    struct disk *disk = context;

    if (tree_killer_kill_all(worker_pool_killer(disk->pool)) &&
        ++disk->kill_rounds < MAX_KILL_ROUNDS) {
        loop_set_timer(disk->loop, &disk->kill_round, loop_now() + KILL_INTERVAL);
        return;
    }
    disk->state = STATE_REBASING;
    read_free_space(disk);
    measure(disk);
}

static void kill_for_overrun(struct disk *disk)
{
    disk->state = STATE_KILLING;
    disk->overruns++;
    disk->kill_rounds = 0;
    kill_round(disk);
}

static void wake_waiting(struct disk *disk)
{
    struct list waiting;

    list_move(&waiting, &disk->waiting);
    while (!list_empty(&waiting)) {
        struct disk_user *user = LIST_ITEM(waiting.next, struct disk_user, wait_link);

        list_remove(&user->wait_link);
        user->ready(user->context);
    }
}

static void on_measured(void *context)
{
    struct disk *disk = context;
    uint64_t used = disk->usage.total;
    uint64_t ceiling = disk->state == STATE_REBASING ? UINT64_MAX : disk->ceiling;

    disk->ended++;
    disk->duration = loop_now() - disk->began_at;
    buffer_clear(&disk->usage.pending_writes);
    if (used > ceiling) {
        kill_for_overrun(disk);
        return;
    }
    disk->state = STATE_WATCHING;
    disk->used = used;
    disk->risk -= disk->risk_measured;
    disk->ceiling = MIN(ceiling, used > disk->limit ? used + SLACK : disk->limit);
    wake_waiting(disk);
}

static bool may_be_over(const struct disk *disk)
{
    return disk->risk > 0 && headroom(disk) == 0;
}

static bool is_audit_due(const struct disk *disk)
{
    return disk->busy_time >= MAX(SHORTEST_AUDIT, AUDIT_REST_FACTOR * disk->duration) &&
           disk->busy_time >= headroom(disk) / HIDDEN_BYTES_PER_MICROSECOND;
}

static void schedule_poll(struct disk *disk)
{
    uint64_t interval = MIN(headroom(disk) / FASTEST_BYTES_PER_MICROSECOND, LONGEST_POLL);

    disk->polled_at = loop_now();
    loop_set_timer(disk->loop, &disk->poll, disk->polled_at + MAX(interval, SHORTEST_POLL));
}

static void on_poll(void *context)
{
    struct disk *disk = context;

    disk->is_stale = true;
    disk->busy_time += loop_now() - disk->polled_at;
    read_free_space(disk);
    if (may_be_over(disk) || is_audit_due(disk))
        measure(disk);
    if (!list_empty(&disk->users) || may_be_over(disk) || worker_pool_has_commands(disk->pool))
        schedule_poll(disk);
}

static bool wait_for(struct disk *disk, struct disk_user *user)
{
    if (!list_linked(&user->wait_link))
        list_append(&disk->waiting, &user->wait_link);
    measure(disk);
    return false;
}

/* True once a measurement has ended that began after the first call. */
static bool await_measurement(struct disk *disk, struct disk_user *user)
{
    if (user->awaited == 0)
        user->awaited = disk->begun + 1;
    if (disk->ended < user->awaited || disk->state != STATE_WATCHING)
        return wait_for(disk, user);
    user->awaited = 0;
    return true;
}

void disk_mark(const struct disk *disk, struct disk_user *user)
{
    user->overruns = disk->overruns;
    user->full = disk->storage ? storage_full(disk->storage) : 0;
}

bool disk_enter(struct disk *disk, struct disk_user *user)
{
    if (disk->state != STATE_WATCHING)
        return wait_for(disk, user);
    list_append(&disk->users, &user->link);
    disk_mark(disk, user);
    if (disk->usage_thread && !loop_timer_is_set(&disk->poll)) {
        /* What was lost while the sandbox was idle was not its doing. */
        disk->free_space = storage_free_space(disk->storage);
        schedule_poll(disk);
    }
    return true;
}

bool disk_settle(struct disk *disk, struct disk_user *user)
{
    if (!disk->usage_thread || user->overruns != disk->overruns)
        return true;
    read_free_space(disk);
    return (user->awaited == 0 && !may_be_over(disk)) || await_measurement(disk, user);
}

bool disk_measure(struct disk *disk, struct disk_user *user, uint64_t *used)
{
    bool is_current = !disk->is_stale && disk->begun == disk->ended && user->awaited == 0 &&
                      !loop_timer_is_set(&disk->poll);

    if (disk->usage_thread && !is_current && !await_measurement(disk, user))
        return false;
    *used = disk->limit > 0 ? disk->used + storage_quota_used(disk->storage) : UINT64_MAX;
    return true;
}

/* What the limit leaves beyond measured use and the other writes, as promised or as written. */
static uint64_t room_beside(const struct disk *disk, const struct disk_user *user, bool promised)
{
    uint64_t taken = disk->used + FILE_OVERHEAD + (promised ? disk->risk : 0);

    LIST_FOREACH(other, &disk->users, struct disk_user, link)
        if (other != user && other->space.size > 0)
            taken += FILE_OVERHEAD + (promised ? other->granted : other->space.size);
    return less(disk->limit, taken);
}

static uint64_t count_pending_writes(const struct disk *disk)
{
    uint64_t count = 0;

    LIST_FOREACH(user, &disk->users, struct disk_user, link)
        count += user->space.size > 0;
    return MAX(count, 1);
}

uint64_t disk_initial_grant(const struct disk *disk)
{
    bool all_fit =
        room_beside(disk, NULL, true) > (SMALL_WRITE + FILE_OVERHEAD) * GUEST_MAX_STREAMS;

    return disk->state == STATE_WATCHING && all_fit ? SMALL_WRITE : 0;
}

bool disk_reserve(struct disk *disk, struct disk_user *user, const struct space_request *space)
{
    const struct storage_area *area = storage_find_watched(disk->storage, space->mount);

    if (!area) {
        user->granted = UINT64_MAX;
        return true;
    }
    disk->risk += less(space->spent, user->space.spent);
    user->space = *space;
    read_free_space(disk);

    uint64_t room = room_beside(disk, user, true);
    if (space->size <= room && disk->state == STATE_WATCHING) {
        user->awaited = 0;
        user->granted = space->size + MIN((room - space->size) / 2, LARGEST_EXTRA_GRANT);
        return true;
    }
    if (!await_measurement(disk, user))
        return false;

    bool frees = !area->is_root || space->replaced_at >= disk->usage.since;
    room = room_beside(disk, user, false) + (frees ? space->replaced : 0);
    user->granted =
        space->size <= room ? space->size + (room - space->size) / count_pending_writes(disk) : 0;
    return true;
}

bool disk_was_hit(const struct disk *disk, const struct disk_user *user, bool failed)
{
    uint64_t full = disk->storage ? storage_full(disk->storage) : 0;

    /* What was full already has not held back a command that succeeded. */
    return user->overruns != disk->overruns || (failed ? full : full & ~user->full) != 0;
}

void disk_leave(struct disk *disk, struct disk_user *user)
{
    /* A measurement may have skipped its pending write, which is now a file like any other. */
    if (user->space.size > 0)
        disk->risk += user->granted;
    user->space.size = 0;
    disk->is_stale = true;
    list_remove(&user->link);
    disk_stop_waiting(user);
}

void disk_stop_waiting(struct disk_user *user)
{
    list_remove(&user->wait_link);
}

bool disk_set_up(struct disk *disk, const struct mounts *mounts, uint64_t limit, int64_t since,
                 bool is_new)
{
    const struct storage_area *area;
    bool watches_any = false;
    bool watches_volume = false;

    if (!disk->storage) {
        disk->storage = storage_open(mounts, limit);
        disk->usage = (struct disk_usage){mounts, disk->storage, since};
        disk->limit = disk->ceiling = limit;
    }
    for (size_t i = 0; (area = storage_at(disk->storage, i)); i++) {
        watches_any |= area->watched;
        watches_volume |= area->watched && area->is_folder && !area->is_root;
        disk->watches_folder |= area->watched && area->is_folder;
    }
    if (disk->usage_thread || !watches_any)
        return true;
    if (!(disk->usage_thread = usage_thread_new(disk->loop, &disk->usage, on_measured, disk)))
        return false;
    if (watches_volume || !is_new) {
        disk->state = STATE_REBASING;
        measure(disk);
    }
    return true;
}

bool disk_is_watched(const struct disk *disk)
{
    return disk->usage_thread != NULL;
}

/* The engine's /etc/hosts and the like are outside every quota. They are watched all the same. */
bool disk_lacks_quota(const struct disk *disk)
{
    return disk->usage_thread && disk->watches_folder;
}

struct disk *disk_new(struct loop *loop, struct worker_pool *pool)
{
    struct disk *disk = xmalloc(sizeof(*disk));

    *disk = (struct disk){loop, pool, .poll = {on_poll, disk}, .kill_round = {kill_round, disk}};
    list_init(&disk->users);
    list_init(&disk->waiting);
    return disk;
}
