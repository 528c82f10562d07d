// SPDX-License-Identifier: BSD-2-Clause
/* Linux's formats. The C library writes the numbers, and this the extensions of %p. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>

#include "kernel/linux/runtime.h"

#undef vsnprintf

struct output {
	char *buffer;
	size_t size, length; /* the length counts what did not fit */
};

struct conversion {
	char flags[8];
	int width, precision;
};

static char *room_of(const struct output *out, size_t *room)
{
	*room = out->size - min(out->length, out->size);
	return *room ? out->buffer + out->length : NULL;
}

/* With the C library's formats. */
static void put(struct output *out, const char *format, ...)
{
	size_t room;
	char *at = room_of(out, &room);
	va_list arguments;

	va_start(arguments, format);
	out->length += max(vsnprintf(at, room, format, arguments), 0);
	va_end(arguments);
}

/* @count bytes in hex, with @separator after each @group of them. */
static void put_hex(struct output *out, const u8 *bytes, int count, int group,
		    const char *separator)
{
	for (int i = 0; i < count; i++)
		put(out, "%s%02x", i && i % group == 0 ? separator : "", bytes[i]);
}

static void put_ip(struct output *out, int family, const void *address, bool compressed)
{
	char text[INET6_ADDRSTRLEN];

	if (family == AF_INET || compressed)
		put(out, "%s", inet_ntop(family, address, text, sizeof(text)));
	else
		put_hex(out, address, sizeof(struct in6_addr), 2, ":");
}

static void put_socket_address(struct output *out, const struct sockaddr *address,
			       const char *options)
{
	const struct sockaddr_in *in = (const void *)address;
	const struct sockaddr_in6 *in6 = (const void *)address;
	const bool ipv6 = address->sa_family == AF_INET6,
		   brackets = ipv6 && strpbrk(options, "pfs");

	if (!ipv6 && address->sa_family != AF_INET) {
		put(out, "(einval)");
		return;
	}
	put(out, "%s", brackets ? "[" : "");
	put_ip(out, address->sa_family, ipv6 ? (const void *)&in6->sin6_addr : &in->sin_addr,
	       strchr(options, 'c'));
	put(out, "%s", brackets ? "]" : "");
	if (strchr(options, 'p'))
		put(out, ":%u", ntohs(in->sin_port));
	if (ipv6 && strchr(options, 'f'))
		put(out, "/%u", ntohl(in6->sin6_flowinfo) & 0x0fffffff);
	if (ipv6 && strchr(options, 's'))
		put(out, "%%%u", in6->sin6_scope_id);
}

static void put_uuid(struct output *out, const u8 *bytes)
{
	put_hex(out, bytes, 4, 4, "");
	put(out, "-");
	put_hex(out, bytes + 4, 6, 2, "-");
	put(out, "-");
	put_hex(out, bytes + 10, 6, 6, "");
}

static void put_symbol(struct output *out, const void *address)
{
	Dl_info info;

	if (!dladdr(address, &info))
		put(out, "%p", address);
	else if (info.dli_sname)
		put(out, "%s", info.dli_sname);
	else
		put(out, "%s+%#tx", basename(info.dli_fname),
		    (const char *)address - (const char *)info.dli_fbase);
}

/* The C library knows the names, as "%#m". */
static void put_error(struct output *out, long error)
{
	errno = (int)-error;
	put(out, "-%#m");
}

static void format_to(struct output *out, const char *format, va_list *arguments);

static void put_nested(struct output *out, const struct va_format *nested)
{
	va_list arguments;

	va_copy(arguments, *nested->va);
	format_to(out, nested->fmt, &arguments);
	va_end(arguments);
}

static const char *hex_separator(char option)
{
	return option == 'C' ? ":" : option == 'D' ? "-" : option == 'N' ? "" : " ";
}

/* @kind has the letters and digits after the "%p". Addresses are not hashed. */
static void put_pointer(struct output *out, const char *kind, const void *pointer, int width)
{
	if (*kind == 'e' && IS_ERR(pointer))
		put_error(out, PTR_ERR(pointer));
	else if (*kind && strchr("IMUVah", *kind) && IS_ERR_OR_NULL(pointer))
		put(out, pointer ? "(efault)" : "(null)");
	else if (*kind == 'I' && kind[1] == 'S')
		put_socket_address(out, pointer, kind);
	else if (*kind == 'I')
		put_ip(out, kind[1] == '6' ? AF_INET6 : AF_INET, pointer, strchr(kind, 'c'));
	else if (*kind == 'M')
		put_hex(out, pointer, ETH_ALEN, 1, ":");
	else if (*kind == 'U')
		put_uuid(out, pointer);
	else if (*kind == 'V')
		put_nested(out, pointer);
	else if (*kind == 'a')
		put(out, "0x%016llx", *(const u64 *)pointer);
	else if (*kind == 'h')
		put_hex(out, pointer, width < 0 ? 1 : min(width, 64), 1, hex_separator(kind[1]));
	else if (*kind == 'S' || *kind == 's')
		put_symbol(out, pointer);
	else
		put(out, "%016lx", (unsigned long)pointer);
}

static void put_string(struct output *out, const struct conversion *how, const char *text)
{
	if (IS_ERR_OR_NULL(text))
		text = text ? "(efault)" : "(null)";
	put(out, strchr(how->flags, '-') ? "%-*.*s" : "%*.*s", max(how->width, 0), how->precision,
	    text);
}

/* Returns what follows the letters. */
static const char *convert_pointer(struct output *out, const struct conversion *how,
				   const char *format, const void *pointer)
{
	char kind[8] = "", text[128] = "";
	struct output padded = { text, sizeof(text) };

	for (size_t i = 0; isalnum((unsigned char)*format); format++)
		if (i < sizeof(kind) - 1)
			kind[i++] = *format;
	if (how->width <= 0 || *kind == 'h' || *kind == 'V') {
		put_pointer(out, kind, pointer, how->width);
	} else {
		put_pointer(&padded, kind, pointer, 0);
		put_string(out, how, text);
	}
	return format;
}

/* @size is the qualifier, such as "hh". All that are longer than an int are as long as a long. */
static void convert_integer(struct output *out, const struct conversion *how, const char *size,
			    char letter, va_list *arguments)
{
	const bool wide = *size && strchr("lLzt", *size);
	char text[sizeof(how->flags) + 8] = "";
	struct output format = { text, sizeof(text) };

	put(&format, "%%%s*.*%s%c", how->flags,
	    wide	     ? "ll"
	    : *size != 'h'   ? ""
	    : size[1] == 'h' ? "hh"
			     : "h",
	    letter);
	if (wide)
		put(out, text, max(how->width, 0), how->precision, va_arg(*arguments, long long));
	else
		put(out, text, max(how->width, 0), how->precision, va_arg(*arguments, int));
}

static int parse_count(const char **format, va_list *arguments)
{
	if (**format != '*')
		return (int)min(simple_strtoul(*format, (char **)format, 10),
				(unsigned long)SHRT_MAX);
	++*format;
	return va_arg(*arguments, int);
}

/* From just after the '%'. Returns what follows, or NULL if Linux does not take it. */
static const char *convert(struct output *out, const char *format, va_list *arguments)
{
	struct conversion how = { "", -1, -1 };
	const size_t flags = strspn(format, "-+ #0");
	const char *size;

	memcpy(how.flags, format, min(flags, sizeof(how.flags) - 2));
	format += flags;
	if (*format == '*' || isdigit((unsigned char)*format)) {
		how.width = parse_count(&format, arguments);
		if (how.width < 0)
			how.flags[strlen(how.flags)] = '-';
		how.width = abs(how.width);
	}
	if (*format == '.') {
		format++;
		how.precision = max(parse_count(&format, arguments), 0);
	}
	size = format;
	format += strspn(format, "hlLzt");
	if (*format == 'p')
		return convert_pointer(out, &how, format + 1, va_arg(*arguments, const void *));
	if (*format == 's')
		put_string(out, &how, va_arg(*arguments, const char *));
	else if (*format == 'c')
		put(out, strchr(how.flags, '-') ? "%-*c" : "%*c", max(how.width, 0),
		    va_arg(*arguments, int));
	else if (*format == '%')
		put(out, "%%");
	else if (*format && strchr("diouxX", *format))
		convert_integer(out, &how, size, *format, arguments);
	else
		return NULL;
	return format + 1;
}

static void format_to(struct output *out, const char *format, va_list *arguments)
{
	while (format) {
		const char *percent = strchrnul(format, '%');

		put(out, "%.*s", (int)(percent - format), format);
		if (!*percent)
			return;
		format = convert(out, percent + 1, arguments);
	}
	vb_warn("a format has a conversion that the kernel lacks, such as %%f or %%n");
}

int kernel_vsnprintf(char *buffer, size_t size, const char *format, va_list arguments)
{
	struct output out = { buffer, size };
	va_list copy;

	va_copy(copy, arguments);
	format_to(&out, format, &copy);
	va_end(copy);
	return (int)out.length;
}

int kernel_snprintf(char *buffer, size_t size, const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = kernel_vsnprintf(buffer, size, format, arguments);
	va_end(arguments);
	return length;
}

int scnprintf(char *buffer, size_t size, const char *format, ...)
{
	va_list arguments;
	size_t length;

	va_start(arguments, format);
	length = kernel_vsnprintf(buffer, size, format, arguments);
	va_end(arguments);
	return size ? (int)min(length, size - 1) : 0;
}
