/* A circular list whose links live in its items. musl has no <sys/queue.h>. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A list's head, or an item's link. A link of all zeros is in no list. */
struct list {
    struct list *previous;
    struct list *next;
};

#define LIST_ITEM(link, type, member) ((type *)((char *)(link)-offsetof(type, member)))

/* The body may remove `item`, and no other. */
#define LIST_FOREACH(item, head, type, member)                                      \
    for (__typeof__(type) *(item) = LIST_ITEM((head)->next, type, member), *after_; \
         &(item)->member != (head) &&                                               \
         (after_ = LIST_ITEM((item)->member.next, type, member), true);             \
         (item) = after_)

static inline void list_init(struct list *head)
{
    head->previous = head->next = head;
}

static inline bool list_empty(const struct list *head)
{
    return head->next == head;
}

static inline bool list_linked(const struct list *link)
{
    return link->next != NULL;
}

static inline void list_append(struct list *head, struct list *link)
{
    *link = (struct list){head->previous, head};
    head->previous->next = link;
    head->previous = link;
}

static inline void list_prepend(struct list *head, struct list *link)
{
    list_append(head->next, link);
}

/* Accepts a link that is in no list. */
static inline void list_remove(struct list *link)
{
    if (!list_linked(link))
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (struct list){0};
}

/* Makes `to` the head of all that was in `from`, which is left empty. */
static inline void list_move(struct list *to, struct list *from)
{
    list_init(to);
    if (list_empty(from))
        return;
    *to = *from;
    to->next->previous = to->previous->next = to;
    list_init(from);
}
