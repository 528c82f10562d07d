// SPDX-License-Identifier: BSD-2-Clause
/* What modules declare, and the types of their parameters. */
#include "kernel/linux/runtime.h"

LIST_HEAD(module_parts);

void __module_add_part(struct module_part *part)
{
	list_add_tail(&part->link, &module_parts);
}

#define DEFINE_GETTER(word, format)                                              \
	int param_get_##word(char *buffer, const struct kernel_param *parameter) \
	{                                                                        \
		return scnprintf(buffer, PAGE_SIZE, format "\n",                 \
				 *(param_type_##word *)parameter->arg);          \
	}

#define DEFINE_NUMBER(word, format, parse)                                            \
	int param_set_##word(const char *value, const struct kernel_param *parameter) \
	{                                                                             \
		return parse(value, 0, parameter->arg);                               \
	}                                                                             \
	DEFINE_GETTER(word, format)                                                   \
	const struct kernel_param_ops param_ops_##word = { 0, param_set_##word, param_get_##word }

DEFINE_NUMBER(byte, "%hhu", kstrtou8);
DEFINE_NUMBER(short, "%hd", kstrtos16);
DEFINE_NUMBER(ushort, "%hu", kstrtou16);
DEFINE_NUMBER(int, "%d", kstrtoint);
DEFINE_NUMBER(uint, "%u", kstrtouint);
DEFINE_NUMBER(hexint, "%#08x", kstrtouint);
DEFINE_NUMBER(long, "%ld", kstrtol);
DEFINE_NUMBER(ulong, "%lu", kstrtoul);
DEFINE_NUMBER(ullong, "%llu", kstrtoull);

int param_set_bool(const char *value, const struct kernel_param *parameter)
{
	return kstrtobool(value ?: "1", parameter->arg);
}

int param_get_bool(char *buffer, const struct kernel_param *parameter)
{
	return sprintf(buffer, "%c\n", *(bool *)parameter->arg ? 'Y' : 'N');
}

const struct kernel_param_ops param_ops_bool = { KERNEL_PARAM_OPS_FL_NOARG, param_set_bool,
						 param_get_bool };

/* Values are the program's arguments, so they last. */
int param_set_charp(const char *value, const struct kernel_param *parameter)
{
	*(const char **)parameter->arg = value;
	return 0;
}

DEFINE_GETTER(charp, "%s")

const struct kernel_param_ops param_ops_charp = { 0, param_set_charp, param_get_charp };

static int set_string(const char *value, const struct kernel_param *parameter)
{
	const struct kparam_string *string = parameter->arg;

	if (strlen(value) >= string->maxlen)
		return -ENOSPC;
	strscpy(string->string, value, string->maxlen);
	return 0;
}

static int get_string(char *buffer, const struct kernel_param *parameter)
{
	return scnprintf(buffer, PAGE_SIZE, "%s\n",
			 ((struct kparam_string *)parameter->arg)->string);
}

const struct kernel_param_ops param_ops_string = { 0, set_string, get_string };

/* As in Linux, this cuts the argument at its commas. */
static int set_array(const char *value, const struct kernel_param *parameter)
{
	const struct kparam_array *array = parameter->arg;
	struct kernel_param element = { parameter->name, array->ops, array->elem };
	unsigned int count = 0;

	for (char *rest = (char *)value; rest; count++) {
		const int error = count == array->max
					  ? -EINVAL
					  : array->ops->set(strsep(&rest, ","), &element);

		if (error)
			return error;
		element.arg = (char *)element.arg + array->elemsize;
	}
	if (array->num)
		*array->num = count;
	return 0;
}

const struct kernel_param_ops param_array_ops = { .set = set_array };
