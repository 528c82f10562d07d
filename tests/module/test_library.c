// SPDX-License-Identifier: BSD-2-Clause
/* Linux's helpers that never wait. The formats are those of
 * Documentation/core-api/printk-formats.rst. */
#include "module.h"

#if defined(__BIG_ENDIAN) == defined(__LITTLE_ENDIAN)
#error a module could not tell the byte order
#endif

#define CONFIG_HERE 1
#define CONFIG_THERE_MODULE 1
static_assert(IS_ENABLED(CONFIG_HERE) && IS_ENABLED(CONFIG_THERE) && !IS_ENABLED(CONFIG_NOWHERE));
static_assert(__builtin_types_compatible_p(uint64_t, unsigned long long));

#define assert_prints(text, ...)                                                             \
	do {                                                                                 \
		char text_[100];                                                             \
                                                                                             \
		assert_int_equal(snprintf(text_, sizeof(text_), __VA_ARGS__), strlen(text)); \
		assert_string_equal(text_, text);                                            \
	} while (0)

TEST(formats_are_the_kernels)
{
	const u8 bytes[16] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };
	const u8 ipv6[16] = { 0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, 7, 0, 8 };
	const char *volatile none = NULL;
	const dma_addr_t dma = 0x01234567;
	char small[4];

	assert_prints("1.2.3.4 00:01:02:03:04:05", "%pI4 %pM", bytes + 1, bytes);
	assert_prints("0001:0002:0003:0004:0005:0006:0007:0008", "%pI6", ipv6);
	assert_prints("1:2:3:4:5:6:7:8", "%pI6c", ipv6);
	assert_prints("1.2.3.4:12345 1.2.3.4", "%pISpc %pIS", address("1.2.3.4", 12345),
		      address("1.2.3.4", 1));
	assert_prints("[1:2:3:4:5:6:7:8]:12345", "%pISpc", address("1:2:3:4:5:6:7:8", 12345));
	assert_prints("00010203-0405-0607-0809-0a0b0c0d0e0f", "%pUb", bytes);
	assert_prints("00 01 02|00:01|0001", "%*ph|%2phC|%2phN", 3, bytes, bytes, bytes);
	assert_prints("-ENOSPC (null) (null)", "%pe %s %pI4", ERR_PTR(-ENOSPC), none, none);
	assert_prints("0x0000000001234567 0000000000000010", "%pad %p", &dma, ZERO_SIZE_PTR);
	assert_prints("[1.2.3.4  ][  ab][-007][ff][x  ]%", "[%-9pI4][%*.2s][%04d][%hhx][%-3c]%%",
		      bytes + 1, 4, "abc", -7, (u8)255, 'x');
	assert_prints("deadbeefcafe 18446744073709551615 -1", "%llx %zu %ld", 0xdeadbeefcafeULL,
		      SIZE_MAX, -1L);
	assert_int_equal(scnprintf(small, sizeof(small), "%pI4", bytes), 3);
	assert_string_equal(small, "0.1");
}

TEST(the_log_loses_its_levels_and_ends_its_lines)
{
	capture_stderr();
	pr_err("one");
	pr_cont(" line");
	printk("another\n");
	pr_debug("hidden\n");
	for (int i = 0; i < 20; i++) {
		pr_info_once("once\n");
		pr_warn_ratelimited("!\n");
	}
	assert_string_equal(captured_stderr(),
			    "one line\nanother\nonce\n!\n!\n!\n!\n!\n!\n!\n!\n!\n!\n");
}

/* Rows of lib/test-kstrtox.c have these results. */
static const struct {
	const char *name;
	unsigned int base;
	int result;
} numbers[] = {
	{ "0x7f", 0, 127 },
	{ "017", 0, 15 },
	{ "+12\n", 10, 12 },
	{ "-2147483648", 10, INT_MIN },
	{ "2147483648", 10, -ERANGE },
	{ "18446744073709551616", 10, -ERANGE },
	{ "", 10, -EINVAL },
	{ " 1", 10, -EINVAL },
	{ "1 ", 10, -EINVAL },
	{ "1\n\n", 10, -EINVAL },
	{ "-+1", 10, -EINVAL },
	{ "0x", 16, -EINVAL },
	{ "8", 8, -EINVAL },
};

TEST(numbers_are_parsed_strictly)
{
	unsigned int positive;
	bool truth;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		int value = 0;

		assert_int_equal(kstrtoint(numbers[i].name, numbers[i].base, &value) ?: value,
				 numbers[i].result);
	}
	assert_int_equal(kstrtouint("-1", 10, &positive), -EINVAL);
	assert_true(!kstrtobool("on", &truth) && truth && !kstrtobool("N", &truth) && !truth);
	assert_int_equal(kstrtobool("maybe", &truth), -EINVAL);
}

TEST(options_match_their_patterns)
{
	static const match_table_t table = {
		{ 1, "port=%u" }, { 2, "name=%s" }, { 3, "on" }, { 4, NULL }
	};
	char port[] = "port=0x10", name[] = "name=a b", more[] = "port=1x", on[] = "on",
	     empty[] = "name=", cut[4];
	substring_t arguments[MAX_OPT_ARGS];
	char *copy;
	int value;

	assert_int_equal(match_token(port, table, arguments), 1);
	assert_true(!match_int(arguments, &value) && value == 16);
	assert_int_equal(match_token(name, table, arguments), 2);
	assert_string_equal(copy = match_strdup(arguments), "a b");
	kfree(copy);
	assert_int_equal(match_token(on, table, arguments), 3);
	assert_int_equal(match_token(more, table, arguments), 4);
	assert_int_equal(match_token(empty, table, arguments), 4);
	assert_int_equal(strscpy(cut, "long"), -E2BIG);
	assert_string_equal(cut, "lon");
	assert_true(sysfs_streq("a\n", "a") && !sysfs_streq("a", "ab"));
}

TEST(addresses_are_parsed)
{
	const char *end;
	u8 bytes[16];

	assert_int_equal(ntohl(in_aton("10.0.1.2")), 0x0a000102);
	assert_true(in4_pton("1.02.3.255:80", -1, bytes, -1, &end));
	assert_true(get_unaligned_be32(bytes) == 0x010203ff && *end == ':');
	assert_true(in4_pton("1.2.3.45", 7, bytes, -1, NULL) && bytes[3] == 4);
	assert_false(in4_pton("1.2.3", -1, bytes, -1, NULL) ||
		     in4_pton("1.2.3.256", -1, bytes, -1, NULL));
	assert_false(in4_pton("1.2.3.4.5", -1, bytes, -1, NULL) ||
		     in4_pton("1.2.3.4x", -1, bytes, '\n', NULL));
	assert_true(in6_pton("fe80::1%lo", -1, bytes, '%', &end) && bytes[0] == 0xfe &&
		    bytes[15] == 1);
	assert_int_equal(((struct sockaddr_in6 *)address("fe80::1%lo", 0))->sin6_scope_id,
			 dev_get_by_name(&init_net, "lo")->ifindex);
	assert_null(dev_get_by_name(&init_net, "no such"));
}

TEST(memory_is_aligned_as_slubs)
{
	static const size_t rows[][2] = { { 1, 8 },	    { 24, 32 },	      { 96, 32 },
					  { 192, 64 },	    { 512, 512 },     { 3000, 4096 },
					  { 100000, 4096 }, { 4 << 20, 4096 } };
	struct kmem_cache *cache = kmem_cache_create("test", 100, 0, SLAB_HWCACHE_ALIGN, NULL);
	void *object = kmem_cache_zalloc(cache, GFP_KERNEL), *large = kvzalloc(5 << 20, GFP_KERNEL);
	char *grown = kstrdup("text", GFP_KERNEL);

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		void *memory = kzalloc(rows[i][0], GFP_KERNEL);

		assert_true(memory && IS_ALIGNED((uintptr_t)memory, rows[i][1]));
		assert_zero(memory, rows[i][0]);
		kfree(memory);
	}
	assert_ptr_equal(kmalloc(0, GFP_KERNEL), ZERO_SIZE_PTR);
	kfree(ZERO_SIZE_PTR);
	assert_null(kcalloc(SIZE_MAX / 2 + 2, 2, GFP_KERNEL | __GFP_NOWARN));
	grown = krealloc(grown, 200, GFP_KERNEL | __GFP_ZERO);
	assert_string_equal(grown, "text");
	assert_zero(grown + 4, 196);
	assert_true(is_vmalloc_addr((char *)large + 100) && !is_vmalloc_addr(grown));
	assert_true(IS_ALIGNED((uintptr_t)object, 64));
	kfree(grown);
	kvfree(large);
	kmem_cache_free(cache, object);
	kmem_cache_destroy(cache);
}

TEST(a_fault_fails_allocations_but_those_that_cannot_fail)
{
	void *memory;

	setenv("VERBATIM_FAULT", "call:name=kmalloc,nth=2", 1);
	kfree(memory = kmalloc(8, GFP_KERNEL));
	assert_non_null(memory);
	kfree(memory = kmalloc(8, GFP_KERNEL | __GFP_NOFAIL));
	assert_non_null(memory);
	assert_null(vmalloc(8));
}

TEST(a_scatterlist_is_filled_and_read)
{
	static u8 in[3 * PAGE_SIZE], out[sizeof(in)];
	unsigned int entries;
	struct scatterlist *sgl = sgl_alloc(2 * PAGE_SIZE + 10, GFP_KERNEL | __GFP_ZERO, &entries);

	assert_true(entries == 3 && sg_nents(sgl) == 3 && sgl[2].length == 10);
	fill_pattern(in, sizeof(in), 1);
	assert_int_equal(sg_pcopy_from_buffer(sgl, entries, in, sizeof(in), PAGE_SIZE + 1),
			 PAGE_SIZE + 9);
	assert_int_equal(sg_copy_to_buffer(sgl, entries, out, sizeof(out)), 2 * PAGE_SIZE + 10);
	assert_zero(out, PAGE_SIZE + 1);
	assert_pattern(out + PAGE_SIZE + 1, PAGE_SIZE + 9, 1);
	sgl_free(sgl);
}

struct item {
	char name;
	struct list_head link;
	struct hlist_node node;
} __aligned(64);

static const char *names_in(struct list_head *list)
{
	static char names[8];
	struct item *item;
	int count = 0;

	list_for_each_entry(item, list, link)
		names[count++] = item->name;
	names[count] = '\0';
	return names;
}

TEST(lists_keep_their_order)
{
	struct item items[] = { { 'a' }, { 'b' }, { 'c' }, { 'd' } }, *item, *next;
	struct hlist_node *after;
	HLIST_HEAD(bucket);
	LIST_HEAD(one);
	LIST_HEAD(other);

	for (int i = 0; i < 4; i++) {
		list_add_tail(&items[i].link, &one);
		hlist_add_head(&items[i].node, &bucket);
	}
	list_for_each_entry_safe(item, next, &one, link)
		if (item->name > 'b')
			list_move(&item->link, &other);
	assert_string_equal(names_in(&other), "dc");
	list_splice_tail_init(&one, &other);
	assert_string_equal(names_in(&other), "dcab");
	assert_null(list_first_entry_or_null(&one, struct item, link));
	hlist_for_each_entry_safe(item, after, &bucket, node)
		if (item->name != 'b')
			hlist_del_init(&item->node);
	assert_true(bucket.first == &items[1].node && !items[1].node.next);
}

TEST(numbers_and_bits_follow_a_model)
{
	struct random random = random_stream(1);
	DECLARE_BITMAP(taken, 200) = { 0 };
	DEFINE_IDA(ida);

	for (int step = 0; step < 5000; step++) {
		const unsigned int least = random_between(&random, 0, 3) * 30,
				   some = random_between(&random, 0, 199);
		const int lowest = (int)find_next_zero_bit(taken, 200, least);

		if (step % 2 && test_and_clear_bit(some, taken)) {
			ida_free(&ida, some);
		} else if (!(step % 2)) {
			assert_int_equal(ida_alloc_range(&ida, least, 199, GFP_KERNEL),
					 lowest < 200 ? lowest : -ENOSPC);
			assert_true(lowest == 200 || !test_and_set_bit(lowest, taken));
		}
	}
	ida_destroy(&ida);
}

TEST(arithmetic_keeps_its_width)
{
	atomic64_t wide = ATOMIC64_INIT(U32_MAX);
	atomic_t small = ATOMIC_INIT(1);
	u64 big = 1ULL << 40 | 7;

	assert_int_equal(do_div(big, 8), 7);
	assert_int_equal(big, 1ULL << 37);
	assert_int_equal(abs(-(1LL << 40)), 1LL << 40);
	assert_int_equal(ALIGN(1ULL << 40 | 1, 4096U), (1ULL << 40) + 4096);
	assert_int_equal(round_down(1ULL << 40 | 1, 4096U), 1ULL << 40);
	assert_int_equal(clamp(min3(9, 7, 8), 1, 5), 5);
	assert_true(fls(0) == 0 && fls(8) == 4 && ilog2(9) == 3 && roundup_pow_of_two(9) == 16);
	assert_true(get_order(PAGE_SIZE) == 0 && get_order(PAGE_SIZE + 1) == 1 &&
		    GENMASK(5, 2) == 0x3c);
	assert_int_equal(atomic64_inc_return(&wide), 1ULL << 32);
	assert_int_equal(atomic_dec_if_positive(&small), 0);
	assert_int_equal(atomic_dec_if_positive(&small), -1);
	assert_true(!atomic_inc_not_zero(&small) && atomic_cmpxchg(&small, 0, 5) == 0);
	assert_int_equal(atomic_read(&small), 5);
}
