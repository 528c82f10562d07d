// SPDX-License-Identifier: BSD-2-Clause
/*
 * Patching the places at which memory calls enter the kernel. Each patch replaces one instruction
 * by one store, so other threads may run meanwhile:
 *
 *     mov $SYS_munmap,%eax                   mov $SYS_munmap,%eax
 *     syscall                      becomes   jmp padding
 *     ...
 *     padding: nop                           padding: jmp stub, hidden in the nop
 *
 * The first instruction stays, because UCX moves it elsewhere, and gives up on one that is a jump.
 */
#include "util/syscall_hook.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "util/sanitizer.h"
#include "util/valgrind.h"

enum {
	PAGE = 4096,
	JUMP = 0xe9,
	JUMP_BYTES = 5,
	SHORT_JUMP = 0xeb,
	SYSCALL_BYTES = 2,
	MOVE_TO_EAX = 0xb8,
	LONGEST_ENTRY = 16, /* that another library overwrites */
	STUB_SEARCH_STEP = 64 << 20
};

#define SYSCALL "\x0f\x05"
/* What syscall() does last. It is patched here, so a thread that blocks in it stays unwindable. */
#define LOAD_SIXTH_ARGUMENT "\x4c\x8b\x4c\x24\x08"

static const struct {
	const char *name;
	uint8_t number;
} calls[] = {
	{ "mmap", SYS_mmap },	    { "munmap", SYS_munmap }, { "mremap", SYS_mremap },
	{ "madvise", SYS_madvise }, { "brk", SYS_brk },	      { "shmat", SYS_shmat },
	{ "shmdt", SYS_shmdt },
};

static struct {
	const uint8_t *code;
	uint8_t seen[LONGEST_ENTRY];
} entries[ARRAY_SIZE(calls)];

/* The executable segment of a loaded object, while it is being patched. */
struct text {
	const uint8_t *within;
	syscall_hook_fn *hook;
	uint8_t *start, *end;
	uint8_t *stubs, *next_stub;
	int error;
};

long syscall_unhooked(const struct syscall *call)
{
	register uint64_t fourth __asm__("r10") = call->args[3];
	register uint64_t fifth __asm__("r8") = call->args[4];
	register uint64_t sixth __asm__("r9") = call->args[5];
	long result = call->number_or_result;

	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(call->args[0]), "S"(call->args[1]), "d"(call->args[2]), "r"(fourth),
			   "r"(fifth), "r"(sixth)
			 : "rcx", "r11", "memory");
	return result;
}

/* Calls the hook in %r11, keeps what a system call keeps, and sets the carry if the call is done.
 */
static __attribute__((naked)) void enter_hook(void)
{
	/* shmdt, 67, is the highest number of interest. */
	__asm__("endbr64; cmp $67, %eax; ja 1f\n"
		"push %rbp; mov %rsp, %rbp\n"
		".irp r, r9, r8, r10, rdx, rsi, rdi, rax; push %\\r; .endr\n"
		"mov %rsp, %rdi; and $-16, %rsp; sub $256, %rsp\n"
		".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movaps %xmm\\n, 16*\\n(%rsp); .endr\n"
		"call *%r11\n"
		".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movaps 16*\\n(%rsp), %xmm\\n; .endr\n"
		"lea -56(%rbp), %rsp; add $0xff, %al\n"
		".irp r, rax, rdi, rsi, rdx, r10, r8, r9, rbp; pop %\\r; .endr\n"
		"1: ret");
}

static void emit(struct text *text, const void *bytes, size_t length)
{
	text->next_stub = mempcpy(text->next_stub, bytes, length);
}

#define EMIT(text, code) emit(text, code, sizeof(code) - 1)

static void emit_target(struct text *text, const uint8_t *to)
{
	const int32_t distance = (int32_t)(to - (text->next_stub + sizeof(distance)));

	emit(text, &distance, sizeof(distance));
}

/* Asks the hook, and goes on behind the instruction at @site if that has made the call. */
static void emit_question(struct text *text, const uint8_t *site)
{
	void (*const enter)(void) = enter_hook;

	EMIT(text, "\x49\xbb"); /* movabs $hook,%r11 */
	emit(text, &text->hook, sizeof(text->hook));
	EMIT(text, "\x48\xb9"); /* movabs $enter,%rcx */
	emit(text, &enter, sizeof(enter));
	EMIT(text, "\x48\x8d\x64\x24\x80");		/* lea -128(%rsp),%rsp: the red zone */
	EMIT(text, "\xff\xd1");				/* call *%rcx */
	EMIT(text, "\x48\x8d\xa4\x24\x80\x00\x00\x00"); /* lea 128(%rsp),%rsp */
	EMIT(text, "\x0f\x82");				/* jc */
	emit_target(text, site + SYSCALL_BYTES);
}

static bool protect(struct text *text, const uint8_t *at, size_t length, int rights)
{
	const uintptr_t offset = (uintptr_t)at % PAGE;
	const long result = unhooked(SYS_mprotect, (uintptr_t)at - offset, offset + length,
				     PROT_READ | PROT_EXEC | rights);

	text->error = text->error ?: (int)-result;
	return !result;
}

/* A page that a jump from anywhere in the segment reaches. */
static uint8_t *map_stubs(const struct text *text)
{
	for (long away = STUB_SEARCH_STEP; away < INT32_MAX / 2; away += STUB_SEARCH_STEP) {
		for (int side = -1; side <= 1; side += 2) {
			const long wanted = ((long)text->start & -(long)PAGE) + side * away;
			const long mapped = unhooked(SYS_mmap, wanted, PAGE, PROT_NONE,
						     MAP_PRIVATE | MAP_ANONYMOUS, -1);

			if (mapped == wanted)
				return vb_pointer(mapped);
			if (!syscall_failed(mapped))
				unhooked(SYS_munmap, mapped, PAGE);
		}
	}
	return NULL;
}

/* Returns where the stub begins, or NULL. */
static uint8_t *begin_stub(struct text *text)
{
	if (!text->stubs || text->next_stub > text->stubs + PAGE - VB_CACHE_LINE)
		text->next_stub = text->stubs = map_stubs(text);
	if (!text->stubs)
		text->error = ENOMEM;
	return text->stubs && protect(text, text->stubs, PAGE, PROT_WRITE) ? text->next_stub : NULL;
}

static void end_stub(struct text *text, const uint8_t *to)
{
	EMIT(text, "\xe9"); /* jmp */
	emit_target(text, to);
	protect(text, text->stubs, PAGE, 0);
}

/* By one store. Taking the right to write away again makes every processor see it. */
static bool write_code(struct text *text, uint8_t *at, const uint8_t *code, size_t length)
{
	typedef uint64_t eight __attribute__((aligned(1), may_alias));
	uint64_t word = *(eight *)at;

	if (!protect(text, at, sizeof(word), PROT_WRITE))
		return false;
	memcpy(&word, code, length);
	*(volatile eight *)at = word;
	valgrind_discard_code(at, length);
	return protect(text, at, sizeof(word), 0);
}

/* Writes @lead, and behind it a jump. */
static bool write_jump(struct text *text, uint8_t *at, const char *lead, const uint8_t *to)
{
	const size_t length = strlen(lead) + JUMP_BYTES;
	const int32_t distance = (int32_t)(to - (at + length));
	uint8_t code[sizeof(uint64_t)];
	uint8_t *jump = mempcpy(code, lead, length - JUMP_BYTES);

	*jump = JUMP;
	memcpy(jump + 1, &distance, sizeof(distance));
	return write_code(text, at, code, length);
}

/* Code that aligns what follows. It may be run, so it must still do nothing with a jump in it. */
static const struct padding {
	char code[sizeof(uint64_t) + 1];
	const char *lead; /* what comes before the jump */
} paddings[] = {
	{ "\x0f\x1f\x84\0\0\0\0\0", "\x0f\x1f\x84" }, /* the jump becomes the nop's operand */
	{ "\x0f\x1f\x80\0\0\0\0", "\xeb\x05" },	      /* a shorter nop, which now skips it */
	{ "\xc3\xcc\xcc\xcc\xcc\xcc", "\xc3" },	      /* a return, and lld's traps */
};

/* Puts a jump to @stub within reach of a short one that ends at @from. Returns where, or NULL. */
static uint8_t *jump_from_padding(struct text *text, uint8_t *from, const uint8_t *stub)
{
	for (size_t i = 0; i < ARRAY_SIZE(paddings); i++) {
		const size_t lead = strlen(paddings[i].lead);

		for (int step = 0; step <= UINT8_MAX; step++) {
			/* Forwards first: another library may overwrite the function's start. */
			uint8_t *at = from + (step <= INT8_MAX ? step : INT8_MAX - step) - lead;

			if (at >= text->start && at + sizeof(uint64_t) <= text->end &&
			    memcmp(at, paddings[i].code, lead + JUMP_BYTES) == 0)
				return write_jump(text, at, paddings[i].lead, stub) ? at + lead
										    : NULL;
		}
	}
	text->error = ENOEXEC;
	return NULL;
}

static void patch_call(struct text *text, uint8_t *site)
{
	uint8_t *const next = site + SYSCALL_BYTES;
	const uint8_t *stub = begin_stub(text), *jump;

	if (!stub)
		return;
	emit_question(text, site);
	EMIT(text, SYSCALL);
	end_stub(text, next);
	jump = jump_from_padding(text, next, stub);
	if (jump)
		write_code(text, site, (uint8_t[]){ SHORT_JUMP, jump - next }, SYSCALL_BYTES);
}

static void patch_any_call(struct text *text, uint8_t *site)
{
	const uint8_t *stub = begin_stub(text);

	if (!stub)
		return;
	EMIT(text, LOAD_SIXTH_ARGUMENT);
	emit_question(text, site);
	end_stub(text, site);
	write_jump(text, site - JUMP_BYTES, "", stub);
}

/* Whether the instruction at @before loads a number of ours, or did until it was moved away. */
static bool begins_memory_call(const uint8_t *before)
{
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		const uint8_t load[JUMP_BYTES] = { MOVE_TO_EAX, calls[i].number };

		if (memcmp(before, load, sizeof(load)) == 0 ||
		    (*before == JUMP && before == entries[i].code))
			return true;
	}
	return false;
}

static void patch_text(struct text *text)
{
	uint8_t *site = text->start + JUMP_BYTES;

	for (; (site = memmem(site, text->end - site, SYSCALL, SYSCALL_BYTES)); site++) {
		if (begins_memory_call(site - JUMP_BYTES))
			patch_call(text, site);
		else if (memcmp(site - JUMP_BYTES, LOAD_SIXTH_ARGUMENT, JUMP_BYTES) == 0)
			patch_any_call(text, site);
	}
}

static int find_text(struct dl_phdr_info *object, size_t size, void *argument)
{
	struct text *text = argument;

	(void)size;
	for (const ElfW(Phdr) *header = object->dlpi_phdr;
	     header < object->dlpi_phdr + object->dlpi_phnum; header++) {
		uint8_t *start = vb_pointer(object->dlpi_addr + header->p_vaddr);

		if (header->p_type == PT_LOAD && header->p_flags == (PF_R | PF_X) &&
		    text->within >= start && text->within < start + header->p_memsz) {
			text->start = start;
			text->end = start + header->p_memsz;
		}
	}
	return !!text->start;
}

/* Patches the object whose code @within points into, if there is one. Returns 0, or an errno. */
static int patch_object(const void *within, syscall_hook_fn *hook)
{
	struct text text = { within, hook };

	if (within && dl_iterate_phdr(find_text, &text))
		patch_text(&text);
	return text.error;
}

/* Where another library has led a function of libc, or NULL. It may make the call by itself. */
static const void *redirection(const uint8_t *entry)
{
	const void *far = NULL;
	int32_t near;

	memcpy(&near, entry + 1, sizeof(near));
	if (memcmp(entry, "\x48\xb8", 2) == 0 || memcmp(entry, "\x49\xbb", 2) == 0) /* movabs */
		memcpy(&far, entry + 2, sizeof(far));
	return *entry == JUMP ? entry + JUMP_BYTES + near : far;
}

static int patch_runtime(syscall_hook_fn *hook)
{
	void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);

	if (!libc)
		return ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (!(entries[i].code = dlsym(libc, calls[i].name)))
			return ENOSYS;
	patch_object(vb_pointer(_r_debug.r_brk), hook); /* the loader, for dlclose() */
	patch_object(__sanitizer_set_report_path, hook);
	return patch_object(entries[0].code, hook);
}

bool syscall_hook_install(syscall_hook_fn *hook, struct vb_reason *why)
{
	static int error = -1;

	if (error < 0 || error == ENOMEM)
		error = patch_runtime(hook);
	if (error == ENOEXEC || error == ENOSYS)
		return vb_because(why, "this C library's code has no place for the hook");
	if (error)
		return vb_because(why, "the C library's code cannot be changed (%s)",
				  strerror(error));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		if (memcmp(entries[i].seen, entries[i].code, LONGEST_ENTRY) == 0)
			continue;
		memcpy(entries[i].seen, entries[i].code, LONGEST_ENTRY);
		patch_object(redirection(entries[i].code), hook);
	}
	return true;
}

#else

long syscall_unhooked(const struct syscall *call)
{
	const uint64_t *args = call->args;
	const long result = syscall(call->number_or_result, args[0], args[1], args[2], args[3],
				    args[4], args[5]);

	return result == -1 ? -errno : result;
}

bool syscall_hook_install(syscall_hook_fn *hook, struct vb_reason *why)
{
	(void)hook;
	return vb_because(why, "the hook on system calls exists only for x86-64");
}

#endif
