# SPDX-License-Identifier: BSD-2-Clause
# MADs under libFuzzer, from libibumad to the agents of a small cluster.
if(TARGET instrumented_library)
	vb_library_fuzzer(fuzz_agents ${CMAKE_CURRENT_SOURCE_DIR}/fuzz_agents.c
		${PROJECT_SOURCE_DIR}/tests/mgmt/random_mad.c)
	vb_add_test(mgmt/fuzz env VERBATIM_HOSTS=2 ${CMAKE_CURRENT_BINARY_DIR}/fuzz_agents -seed=1
		-runs=20000 -len_control=0 -max_len=264)
endif()
