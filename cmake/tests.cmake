# SPDX-License-Identifier: BSD-2-Clause
# Each tests/AREA/test_NAME.c is a cmocka program: the target AREA_NAME, the file
# tests/AREA/test_NAME of the build tree, and the test AREA/NAME.

find_library(CMOCKA cmocka)
if(NOT CMOCKA)
	message(STATUS "cmocka is missing, so the C tests are left out")
	return()
endif()

# vb_add_test(NAME COMMAND...): runs COMMAND under `verbatim run`, on a fabric of its own.
# Root runs it as nobody, unless it is of the area root.
function(vb_add_test name)
	if(name MATCHES "^root/")
		set(keep_root --keep-root)
	endif()
	add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/in-private-fabric ${keep_root}
		$<TARGET_FILE:verbatim-cli> ${ARGN})
	# A cancelled thread leaves its stack poisoned, and ASan trips on that as it drops its own.
	# TSan would sleep for a second in each process that exits with a thread left.
	set_tests_properties(${name} PROPERTIES TIMEOUT 180
		ENVIRONMENT "ASAN_OPTIONS=use_sigaltstack=0;TSAN_OPTIONS=atexit_sleep_ms=10")
endfunction()

# vb_test_helpers(AREA): the library AREA-helpers, of the area's files that are not tests.
function(vb_test_helpers area)
	vb_glob(sources tests/${area})
	list(FILTER sources EXCLUDE REGEX "/test_[^/]*$")
	if(sources)
		add_library(${area}-helpers OBJECT ${sources})
		target_include_directories(${area}-helpers PRIVATE tests)
	endif()
endfunction()

function(vb_test_program area source)
	get_filename_component(file ${source} NAME_WE)
	string(REGEX REPLACE "^test_" "" name ${file})
	set(target ${area}_${name})
	vb_program(${target} ${source})
	target_include_directories(${target} PRIVATE tests)
	target_link_libraries(${target} PRIVATE ${CMOCKA})
	foreach(helpers support-helpers ${area}-helpers)
		if(TARGET ${helpers})
			target_link_libraries(${target} PRIVATE ${helpers})
		endif()
	endforeach()
	set_target_properties(${target} PROPERTIES
		OUTPUT_NAME ${file}
		RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/${area})
	vb_add_test(${area}/${name} $<TARGET_FILE:${target}>)
endfunction()

vb_test_helpers(support)
file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests tests/*/test_*.c)
foreach(test ${tests})
	get_filename_component(area ${test} DIRECTORY)
	if(NOT TARGET ${area}-helpers)
		vb_test_helpers(${area})
	endif()
	vb_test_program(${area} tests/${test})
endforeach()

# A fuzzer has its own compiler and sanitizers, so the plain build alone makes it.
find_program(CLANG clang)
if(CLANG AND NOT VERBATIM_SANITIZE)
	add_subdirectory(tests/fuzz/library)
endif()
vb_add_subdirectories(tests)
