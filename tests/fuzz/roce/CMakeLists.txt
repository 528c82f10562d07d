# SPDX-License-Identifier: BSD-2-Clause
# Packets from another host under libFuzzer, through the link and the whole device.

# A fuzzer has its own compiler and sanitizers, so the plain build alone makes it.
find_program(CLANG clang)
if(NOT CLANG OR VERBATIM_SANITIZE)
	return()
endif()

set(sources ${VB_LIBRARY_SOURCES})
list(FILTER sources EXCLUDE REGEX "/src/(core|mad|cm|sysfs)/[^/]*$")
set(flags -std=gnu11 -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)

set(objects)
foreach(source ${sources} ${CMAKE_CURRENT_SOURCE_DIR}/fuzz_packets.c)
	file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
	string(MAKE_C_IDENTIFIER ${name} name)
	add_custom_command(OUTPUT ${name}.o
		COMMAND ${CLANG} ${flags} -D_GNU_SOURCE -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include
			-MD -MF ${name}.d -c ${source} -o ${CMAKE_CURRENT_BINARY_DIR}/${name}.o
		DEPENDS ${source}
		DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/${name}.d)
	list(APPEND objects ${name}.o)
endforeach()
add_custom_command(OUTPUT fuzz_packets
	COMMAND ${CLANG} ${flags} ${objects} -o fuzz_packets
	DEPENDS ${objects})
add_custom_target(roce_fuzzer ALL DEPENDS fuzz_packets)
vb_add_test(roce/fuzz ${CMAKE_CURRENT_BINARY_DIR}/fuzz_packets -seed=1 -runs=10000 -len_control=0
	-max_len=1024)
