/* SPDX-License-Identifier: BSD-2-Clause */
/* An intrusive, circular, doubly linked list. */
#ifndef VB_UTIL_LIST_H
#define VB_UTIL_LIST_H

#include <verbatim/list_head.h>

#include "util/compiler.h"

#define VB_LIST_INIT(head)       \
	{                        \
		&(head), &(head) \
	}

#define vb_list_first(head, type, member) container_of((head)->next, type, member)

#define vb_list_next_(link, item, member) container_of((link)->next, __typeof__(*(item)), member)

#define vb_list_for_each(item, head, member) \
	for (struct vb_list *at_ = (head);   \
	     at_->next != (head) && ((item) = vb_list_next_(at_, item, member)); at_ = at_->next)

/* The body may remove and free @item. */
#define vb_list_for_each_safe(item, head, member) \
	for (struct vb_list at_ = *(head);        \
	     at_.next != (head) &&                \
	     ((item) = vb_list_next_(&at_, item, member), at_ = *at_.next, true);)

static inline void vb_list_init(struct vb_list *head)
{
	head->next = head->prev = head;
}

static inline bool vb_list_empty(const struct vb_list *head)
{
	return head->next == head;
}

/* Links @link just before @head, which is the list's end. */
static inline void vb_list_append(struct vb_list *head, struct vb_list *link)
{
	link->next = head;
	link->prev = head->prev;
	head->prev->next = link;
	head->prev = link;
}

/* Moves all of @from to the end of @head. */
static inline void vb_list_splice(struct vb_list *head, struct vb_list *from)
{
	if (vb_list_empty(from))
		return;
	from->next->prev = head->prev;
	head->prev->next = from->next;
	from->prev->next = head;
	head->prev = from->prev;
	vb_list_init(from);
}

/* Leaves @link an empty list, so that removing it twice is safe. */
static inline void vb_list_remove(struct vb_list *link)
{
	link->prev->next = link->next;
	link->next->prev = link->prev;
	vb_list_init(link);
}

#endif
