/* SPDX-License-Identifier: BSD-2-Clause */
/* Circular lists, and those with a head of one pointer. */
#ifndef VERBATIM_LINUX_LIST_H
#define VERBATIM_LINUX_LIST_H

#include <verbatim/linux/atomic.h>

/* What a deleted entry points to, so that its use faults. */
#define LIST_POISON1 ((void *)0xdead000000000100)
#define LIST_POISON2 ((void *)0xdead000000000122)

#define LIST_HEAD_INIT(name)     \
	{                        \
		&(name), &(name) \
	}
#define LIST_HEAD(name) struct list_head name = LIST_HEAD_INIT(name)

static inline void INIT_LIST_HEAD(struct list_head *list)
{
	WRITE_ONCE(list->next, list);
	list->prev = list;
}

static inline bool list_empty(const struct list_head *head)
{
	return READ_ONCE(head->next) == head;
}

static inline void __list_join(struct list_head *before, struct list_head *after)
{
	after->prev = before;
	WRITE_ONCE(before->next, after);
}

/* Both check as CONFIG_DEBUG_LIST does, which Debian's kernel has. */
static inline void list_add(struct list_head *entry, struct list_head *head)
{
	if (entry == head || entry == head->next || head->next->prev != head)
		panic("list_add corruption: %p is added twice, or the list is broken",
		      (void *)entry);
	__list_join(entry, head->next);
	__list_join(head, entry);
}

static inline void __list_del_entry(struct list_head *entry)
{
	if (!entry->next || entry->next == LIST_POISON1 || entry->prev->next != entry ||
	    entry->next->prev != entry)
		panic("list_del corruption: %p is in no list, or the list is broken",
		      (void *)entry);
	__list_join(entry->prev, entry->next);
}

static inline void list_add_tail(struct list_head *entry, struct list_head *head)
{
	list_add(entry, head->prev);
}

static inline void list_del(struct list_head *entry)
{
	__list_del_entry(entry);
	*entry = (struct list_head){ LIST_POISON1, LIST_POISON2 };
}

static inline void list_del_init(struct list_head *entry)
{
	__list_del_entry(entry);
	INIT_LIST_HEAD(entry);
}

static inline void list_move(struct list_head *entry, struct list_head *head)
{
	__list_del_entry(entry);
	list_add(entry, head);
}

static inline void list_move_tail(struct list_head *entry, struct list_head *head)
{
	__list_del_entry(entry);
	list_add_tail(entry, head);
}

static inline void list_replace(struct list_head *old, struct list_head *entry)
{
	__list_join(entry, old->next);
	__list_join(old->prev, entry);
}

static inline void list_splice(const struct list_head *list, struct list_head *head)
{
	if (list_empty(list))
		return;
	__list_join(list->prev, head->next);
	__list_join(head, list->next);
}

static inline void list_splice_tail(const struct list_head *list, struct list_head *head)
{
	list_splice(list, head->prev);
}

static inline void list_splice_init(struct list_head *list, struct list_head *head)
{
	list_splice(list, head);
	INIT_LIST_HEAD(list);
}

static inline void list_splice_tail_init(struct list_head *list, struct list_head *head)
{
	list_splice_init(list, head->prev);
}

static inline bool list_is_singular(const struct list_head *head)
{
	return !list_empty(head) && head->next == head->prev;
}

#define list_empty_careful list_empty
#define list_is_first(entry, head) ((entry)->prev == (head))
#define list_is_last(entry, head) ((entry)->next == (head))

#define list_entry container_of
#define list_first_entry(head, type, member) list_entry((head)->next, type, member)
#define list_last_entry(head, type, member) list_entry((head)->prev, type, member)
#define list_first_entry_or_null(head, type, member)                              \
	({                                                                        \
		struct list_head *head_ = (head);                                 \
		list_empty(head_) ? NULL : list_first_entry(head_, type, member); \
	})
#define list_next_entry(at, member) list_entry((at)->member.next, __typeof__(*(at)), member)
#define list_prev_entry(at, member) list_entry((at)->member.prev, __typeof__(*(at)), member)
/* With no member access: there @at is no object, and UBSan would mind its alignment. */
#define list_entry_is_head(at, head, member) \
	((const char *)(at) + offsetof(__typeof__(*(at)), member) == (const char *)(head))

#define list_for_each(at, head) for ((at) = (head)->next; (at) != (head); (at) = (at)->next)
#define list_for_each_safe(at, after, head) \
	for ((at) = (head)->next; (after) = (at)->next, (at) != (head); (at) = (after))
#define list_for_each_entry_from(at, head, member) \
	for (; !list_entry_is_head(at, head, member); (at) = list_next_entry(at, member))
#define list_for_each_entry(at, head, member)                          \
	for ((at) = list_first_entry(head, __typeof__(*(at)), member); \
	     !list_entry_is_head(at, head, member); (at) = list_next_entry(at, member))
#define list_for_each_entry_reverse(at, head, member)                 \
	for ((at) = list_last_entry(head, __typeof__(*(at)), member); \
	     !list_entry_is_head(at, head, member); (at) = list_prev_entry(at, member))
#define list_for_each_entry_safe(at, after, head, member)              \
	for ((at) = list_first_entry(head, __typeof__(*(at)), member); \
	     !list_entry_is_head(at, head, member) &&                  \
	     ((after) = list_next_entry(at, member), true);            \
	     (at) = (after))

#define HLIST_HEAD(name) struct hlist_head name = { NULL }
#define INIT_HLIST_HEAD(head) ((head)->first = NULL)
#define INIT_HLIST_NODE(node) (*(node) = (struct hlist_node){ NULL, NULL })
#define hlist_empty(head) (!(head)->first)
#define hlist_unhashed(node) (!(node)->pprev)

static inline void hlist_add_head(struct hlist_node *node, struct hlist_head *head)
{
	*node = (struct hlist_node){ head->first, &head->first };
	if (head->first)
		head->first->pprev = &node->next;
	head->first = node;
}

static inline void hlist_del(struct hlist_node *node)
{
	*node->pprev = node->next;
	if (node->next)
		node->next->pprev = node->pprev;
	*node = (struct hlist_node){ LIST_POISON1, LIST_POISON2 };
}

static inline void hlist_del_init(struct hlist_node *node)
{
	if (!hlist_unhashed(node))
		hlist_del(node);
	INIT_HLIST_NODE(node);
}

#define hlist_entry container_of
#define __hlist_entry_or_null(node, at, member) \
	((node) ? hlist_entry(node, __typeof__(*(at)), member) : NULL)
#define hlist_for_each_entry(at, head, member)                              \
	for ((at) = __hlist_entry_or_null((head)->first, at, member); (at); \
	     (at) = __hlist_entry_or_null((at)->member.next, at, member))
#define hlist_for_each_entry_safe(at, after, head, member)                                 \
	for ((after) = (head)->first; ((at) = __hlist_entry_or_null(after, at, member)) && \
				      ((after) = (after)->next, true);)

#endif
