/* SPDX-License-Identifier: BSD-2-Clause */
/* Loading and unloading, and parameters. A program may have several modules, in the order of
 * linking. */
#ifndef VERBATIM_LINUX_MODULE_H
#define VERBATIM_LINUX_MODULE_H

#include <verbatim/linux/list.h>

struct module;

/* A module is unloaded only after every read and write of its files has returned. */
#define THIS_MODULE ((struct module *)NULL)
#define __module_get(module) ((void)(module))
#define module_put(module) ((void)(module))
#define try_module_get(module) ((void)(module), true)

#define MODULE_INFO(tag, text) _Static_assert(true, "" text)
#define MODULE_ALIAS(text) MODULE_INFO(alias, text)
#define MODULE_AUTHOR(text) MODULE_INFO(author, text)
#define MODULE_DESCRIPTION(text) MODULE_INFO(description, text)
#define MODULE_LICENSE(text) MODULE_INFO(license, text)
#define MODULE_SOFTDEP(text) MODULE_INFO(softdep, text)
#define MODULE_VERSION(text) MODULE_INFO(version, text)
#define EXPORT_SYMBOL(symbol) extern __typeof__(symbol) symbol
#define EXPORT_SYMBOL_GPL EXPORT_SYMBOL

#define S_IRUGO 0444
#define S_IWUGO 0222
#ifndef S_IRUSR
#define S_IRUSR 0400
#define S_IWUSR 0200
#endif

struct kernel_param;

#define KERNEL_PARAM_OPS_FL_NOARG 1 /* set() takes NULL, for a name with no value */

struct kernel_param_ops {
	unsigned int flags;
	int (*set)(const char *value, const struct kernel_param *parameter);
	int (*get)(char *buffer, const struct kernel_param *parameter);
};

struct kernel_param {
	const char *name;
	const struct kernel_param_ops *ops;
	void *arg;
};

/* What a module's file declares: one of its two functions, a parameter, or that one's description.
 */
struct module_part {
	const char *file;
	int (*init)(void);
	void (*exit)(void);
	struct kernel_param parameter;
	const char *description;
	struct list_head link;
};

void __module_add_part(struct module_part *part);

#define __MODULE_PART_AS(function, ...)                                                   \
	static __attribute__((__constructor__)) void function(void)                       \
	{                                                                                 \
		static struct module_part part_ = { .file = __BASE_FILE__, __VA_ARGS__ }; \
                                                                                          \
		__module_add_part(&part_);                                                \
	}
#define __MODULE_PART(...) __MODULE_PART_AS(__PASTE(module_part_, __COUNTER__), __VA_ARGS__)

#define module_init(function) __MODULE_PART(.init = (function))
#define module_exit(function) __MODULE_PART(.exit = (function))
#define subsys_initcall module_init
#define late_initcall module_init

#define module_param_cb(name_, ops_, argument, permissions) \
	__MODULE_PART(.parameter = { #name_, ops_, argument })
#define MODULE_PARM_DESC(name_, text) __MODULE_PART(.parameter.name = #name_, .description = text)

/* The type's word is pasted at once, since bool is a macro. */
#define __module_param(name, variable, type, ops)                                \
	_Static_assert(__builtin_types_compatible_p(__typeof__(variable), type), \
		       "the parameter " #name " has another type");              \
	module_param_cb(name, &ops, &(variable), 0)
#define module_param_named(name, variable, type, permissions) \
	__module_param(name, variable, param_type_##type, param_ops_##type)
#define module_param(name, type, permissions) \
	__module_param(name, name, param_type_##type, param_ops_##type)

#define __DECLARE_PARAM_TYPE(word, type)                                               \
	typedef type param_type_##word;                                                \
	extern const struct kernel_param_ops param_ops_##word;                         \
	int param_set_##word(const char *value, const struct kernel_param *parameter); \
	int param_get_##word(char *buffer, const struct kernel_param *parameter)

__DECLARE_PARAM_TYPE(byte, unsigned char);
__DECLARE_PARAM_TYPE(short, short);
__DECLARE_PARAM_TYPE(ushort, unsigned short);
__DECLARE_PARAM_TYPE(int, int);
__DECLARE_PARAM_TYPE(uint, unsigned int);
__DECLARE_PARAM_TYPE(hexint, unsigned int);
__DECLARE_PARAM_TYPE(long, long);
__DECLARE_PARAM_TYPE(ulong, unsigned long);
__DECLARE_PARAM_TYPE(ullong, unsigned long long);
__DECLARE_PARAM_TYPE(bool, bool);
__DECLARE_PARAM_TYPE(charp, char *);

struct kparam_string {
	unsigned int maxlen;
	char *string;
};

struct kparam_array {
	unsigned int max, elemsize;
	unsigned int *num;
	const struct kernel_param_ops *ops;
	void *elem;
};

extern const struct kernel_param_ops param_ops_string, param_array_ops;

#define module_param_string(name, buffer, length, permissions)                \
	static struct kparam_string param_string_##name = { length, buffer }; \
	module_param_cb(name, &param_ops_string, &param_string_##name, permissions)
#define module_param_array(name, type, count, permissions)                                     \
	static struct kparam_array param_array_##name = { ARRAY_SIZE(name), sizeof((name)[0]), \
							  (unsigned int *)(count),             \
							  &param_ops_##type, name };           \
	module_param_cb(name, &param_array_ops, &param_array_##name, permissions)

#endif
