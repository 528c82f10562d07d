# SPDX-License-Identifier: BSD-2-Clause
# The parser of topology files under libFuzzer.

# A fuzzer has its own compiler and sanitizers, so the plain build alone makes it.
find_program(CLANG clang)
if(NOT CLANG OR VERBATIM_SANITIZE)
	return()
endif()

set(root ${PROJECT_SOURCE_DIR})
vb_glob(sources ${root}/src/topology)
list(APPEND sources ${root}/src/util/hash_table.c ${root}/src/util/printable.c)
file(GLOB headers ${root}/src/topology/*.h)
file(GLOB seeds ${root}/tests/cluster/topologies/*.net)
list(JOIN seeds , seeds)

add_custom_command(OUTPUT fuzz_topology
	COMMAND ${CLANG} -std=gnu11 -g -O1 -D_GNU_SOURCE
		-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
		-I${root}/src -I${root}/include -o fuzz_topology
		${CMAKE_CURRENT_SOURCE_DIR}/fuzz_topology.c ${sources}
		$<TARGET_FILE:verbatim> -Wl,-rpath,$<TARGET_FILE_DIR:verbatim>
	DEPENDS verbatim fuzz_topology.c ${sources} ${headers})
add_custom_target(topology_fuzzer ALL DEPENDS fuzz_topology)
add_test(NAME cluster/fuzz COMMAND ${CMAKE_CURRENT_BINARY_DIR}/fuzz_topology -seed=1 -runs=20000
	-seed_inputs=${seeds})
