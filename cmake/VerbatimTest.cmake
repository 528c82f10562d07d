# SPDX-License-Identifier: BSD-2-Clause
# verbatim_add_test(NAME name [SWEEP] [OPTIONS option...] COMMAND command [argument...])
#
# Adds a test that runs under `verbatim run`, or `verbatim sweep`, with these options. The command
# may be an executable target. Each run starts with a new fabric, NAME.fabric of the build
# directory, which stays afterwards for `verbatim counters`. `verbatim` is on the command's PATH.
function(verbatim_add_test)
	cmake_parse_arguments(PARSE_ARGV 0 test SWEEP NAME "OPTIONS;COMMAND")
	if("${test_NAME}" STREQUAL "" OR NOT DEFINED test_COMMAND OR DEFINED test_UNPARSED_ARGUMENTS)
		message(FATAL_ERROR
			"use verbatim_add_test(NAME name [SWEEP] [OPTIONS option...] COMMAND command...)")
	endif()
	set(subcommand run)
	if(test_SWEEP)
		set(subcommand sweep)
	endif()
	# As a list, it would lose the escapes of its semicolons.
	string(REGEX MATCH "^[^;]*" program "${test_COMMAND}")
	if(TARGET "${program}")
		string(REGEX REPLACE "^[^;]+(.*)" "$<TARGET_FILE:${program}>\\1" test_COMMAND "${test_COMMAND}")
	endif()
	string(REPLACE "/" "%" directory "${test_NAME}.fabric")
	add_test(NAME "${test_NAME}" COMMAND sh -c
		[[PATH=${0%/*}:$PATH && rm -rf "$3" && exec "$0" "$@"]]
		$<TARGET_FILE:Verbatim::command> ${subcommand}
		--fabric "${CMAKE_CURRENT_BINARY_DIR}/${directory}" ${test_OPTIONS} -- ${test_COMMAND})
endfunction()
