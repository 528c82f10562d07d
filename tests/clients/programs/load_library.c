// SPDX-License-Identifier: BSD-2-Clause
/* Usage: load_library NAME SYMBOL VERSION. Prints the file in which dlopen and dlvsym find it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	const char *pending = dlerror();
	void *library = argc == 4 && !pending ? dlopen(argv[1], RTLD_NOW) : NULL;
	void *symbol = library ? dlvsym(library, argv[2], argv[3]) : NULL;
	Dl_info found;

	if (!symbol || !dladdr(symbol, &found))
		errx(1, "%s", pending ? pending : dlerror());
	puts(found.dli_fname);
	return dlclose(library);
}
