# SPDX-License-Identifier: BSD-2-Clause
# The device and its management once more, instrumented for libFuzzer.

set(sources ${VB_LIBRARY_SOURCES})
list(FILTER sources EXCLUDE REGEX "/src/(core|cm|sysfs)/[^/]*$")
vb_glob(edge ${PROJECT_SOURCE_DIR}/src/umad)
set(flags -std=gnu11 -g -O1 -D_GNU_SOURCE -fsanitize=fuzzer,address,undefined
	-fno-sanitize-recover=all -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include)

set(objects)
foreach(source ${sources} ${edge} ${PROJECT_SOURCE_DIR}/src/sysfs/issm.c)
	file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
	string(MAKE_C_IDENTIFIER ${name} name)
	set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
	add_custom_command(OUTPUT ${stem}.o
		COMMAND ${CLANG} ${flags} -MD -MF ${stem}.d -c ${source} -o ${stem}.o
		DEPENDS ${source}
		DEPFILE ${stem}.d)
	list(APPEND objects ${stem}.o)
endforeach()
add_custom_target(instrumented_library DEPENDS ${objects})
set_target_properties(instrumented_library PROPERTIES FLAGS "${flags}" OBJECTS "${objects}")

# vb_library_fuzzer(NAME SOURCE...): the program NAME in the present directory, over those objects.
function(vb_library_fuzzer name)
	get_target_property(flags instrumented_library FLAGS)
	get_target_property(objects instrumented_library OBJECTS)
	add_custom_command(OUTPUT ${name}
		COMMAND ${CLANG} ${flags} -I${PROJECT_SOURCE_DIR}/tests ${ARGN} ${objects} -o ${name}
		DEPENDS instrumented_library ${ARGN} ${objects})
	add_custom_target(${name}_program ALL DEPENDS ${name})
endfunction()
