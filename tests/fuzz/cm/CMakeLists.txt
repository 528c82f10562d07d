# SPDX-License-Identifier: BSD-2-Clause
# The connection manager with no device below it: on a lossy wire, and under libFuzzer.

vb_glob(sources ${PROJECT_SOURCE_DIR}/src/cm)
list(FILTER sources EXCLUDE REGEX "/(faults|service)\\.c$")
list(APPEND sources ${CMAKE_CURRENT_SOURCE_DIR}/world.c)

vb_program(lossy_cm lossy_cm.c ${sources})
target_compile_definitions(lossy_cm PRIVATE clock_gettime=world_clock)
target_link_libraries(lossy_cm PRIVATE ${CMOCKA})
vb_add_test(rdmacm/lossy $<TARGET_FILE:lossy_cm>)

# The fuzzer has its own compiler and sanitizers, so the plain build alone makes it.
find_program(CLANG clang)
if(CLANG AND NOT VERBATIM_SANITIZE)
	file(GLOB headers ${PROJECT_SOURCE_DIR}/src/cm/*.h)
	add_custom_command(OUTPUT fuzz_cm
		COMMAND ${CLANG} -std=gnu11 -g -O1 -D_GNU_SOURCE -Dclock_gettime=world_clock
			-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
			-I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include -o fuzz_cm
			${CMAKE_CURRENT_SOURCE_DIR}/fuzz_cm.c ${sources}
			$<TARGET_FILE:verbatim> -Wl,-rpath,$<TARGET_FILE_DIR:verbatim>
		DEPENDS verbatim fuzz_cm.c world.h ${sources} ${headers})
	add_custom_target(cm_fuzzer ALL DEPENDS fuzz_cm)
	vb_add_test(rdmacm/fuzz ${CMAKE_CURRENT_BINARY_DIR}/fuzz_cm -seed=1 -runs=30000)
endif()
