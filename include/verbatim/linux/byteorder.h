/* SPDX-License-Identifier: BSD-2-Clause */
/* Byte order, and words at any address. */
#ifndef VERBATIM_LINUX_BYTEORDER_H
#define VERBATIM_LINUX_BYTEORDER_H

#include <verbatim/linux/libc.h>

#define swab16(x) ((u16)__builtin_bswap16(x))
#define swab32(x) ((u32)__builtin_bswap32(x))
#define swab64(x) ((u64)__builtin_bswap64(x))

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define __be_swap(bits, x) swab##bits(x)
#define __le_swap(bits, x) ((u##bits)(x))
#else
#define __be_swap(bits, x) ((u##bits)(x))
#define __le_swap(bits, x) swab##bits(x)
#endif

#define cpu_to_be16(x) __be_swap(16, x)
#define be16_to_cpu(x) __be_swap(16, x)
#define cpu_to_be32(x) __be_swap(32, x)
#define be32_to_cpu(x) __be_swap(32, x)
#define cpu_to_be64(x) __be_swap(64, x)
#define be64_to_cpu(x) __be_swap(64, x)
#define cpu_to_le16(x) __le_swap(16, x)
#define le16_to_cpu(x) __le_swap(16, x)
#define cpu_to_le32(x) __le_swap(32, x)
#define le32_to_cpu(x) __le_swap(32, x)
#define cpu_to_le64(x) __le_swap(64, x)
#define le64_to_cpu(x) __le_swap(64, x)

/* Unlike the C library's, these are constants if their argument is. */
#undef htons
#undef htonl
#undef ntohs
#undef ntohl
#define htons(x) cpu_to_be16(x)
#define htonl(x) cpu_to_be32(x)
#define ntohs(x) be16_to_cpu(x)
#define ntohl(x) be32_to_cpu(x)

#define __DEFINE_ACCESSORS(order, bits)                                          \
	static inline u##bits get_unaligned_##order##bits(const void *from)      \
	{                                                                        \
		u##bits word;                                                    \
                                                                                 \
		memcpy(&word, from, sizeof(word));                               \
		return order##bits##_to_cpu(word);                               \
	}                                                                        \
	static inline void put_unaligned_##order##bits(u##bits value, void *to)  \
	{                                                                        \
		value = cpu_to_##order##bits(value);                             \
		memcpy(to, &value, sizeof(value));                               \
	}                                                                        \
	static inline u##bits order##bits##_to_cpup(const __##order##bits *from) \
	{                                                                        \
		return order##bits##_to_cpu(*from);                              \
	}

/* clang-format off */
__DEFINE_ACCESSORS(be, 16) __DEFINE_ACCESSORS(be, 32) __DEFINE_ACCESSORS(be, 64)
__DEFINE_ACCESSORS(le, 16) __DEFINE_ACCESSORS(le, 32) __DEFINE_ACCESSORS(le, 64)
/* clang-format on */

#endif
