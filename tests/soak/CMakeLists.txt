# SPDX-License-Identifier: BSD-2-Clause
# The short form of `make stress`.

vb_program(soak supervisor.c cables.c worker.c qps.c sender.c receiver.c inboxes.c)
# TSan cannot follow the workers' forks and execs, nor the order that their peers give their memory.
if(NOT VERBATIM_SANITIZE STREQUAL "thread")
	foreach(link shm roce cluster)
		vb_add_test(soak/${link} $<TARGET_FILE:soak> ${link} 6 20 1)
	endforeach()
endif()
