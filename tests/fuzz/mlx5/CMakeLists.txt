# SPDX-License-Identifier: BSD-2-Clause
# The parsers of DEVX commands, of WQEs and of frames under libFuzzer, over the ordinary libraries.

# A fuzzer has its own compiler and sanitizers, so the plain build alone makes it.
find_program(CLANG clang)
if(NOT CLANG OR VERBATIM_SANITIZE)
	return()
endif()

set(root ${PROJECT_SOURCE_DIR})
file(GLOB_RECURSE headers ${root}/src/mlx5/*.h ${root}/src/device/*.h ${root}/tests/mlx5/*.h)

function(mlx5_fuzzer name runs)
	add_custom_command(OUTPUT fuzz_${name}
		COMMAND ${CLANG} -std=gnu11 -g -O1 -D_GNU_SOURCE
			-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
			-I${root}/src -I${root}/include -I${root}/tests -o fuzz_${name}
			${CMAKE_CURRENT_SOURCE_DIR}/fuzz_${name}.c ${ARGN}
			$<TARGET_FILE:ibverbs> $<TARGET_FILE:verbatim>
			-Wl,-rpath,$<TARGET_FILE_DIR:ibverbs>,-rpath,$<TARGET_FILE_DIR:verbatim>
		DEPENDS fuzz_${name}.c ${ARGN} ${headers})
	add_custom_target(mlx5_fuzz_${name} ALL DEPENDS fuzz_${name})
	add_dependencies(mlx5_fuzz_${name} product)
	vb_add_test(mlx5/fuzz_${name} ${CMAKE_CURRENT_BINARY_DIR}/fuzz_${name} -seed=1 -runs=${runs})
endfunction()

vb_glob(commands ${root}/src/mlx5)
list(FILTER commands EXCLUDE REGEX "/(absent|create|export|memic|move|work)\\.c$")
mlx5_fuzzer(commands 10000 ${commands} ${root}/tests/mlx5/commands.c
	${root}/tests/mlx5/ethernet.c)
vb_add_test(mlx5/fuzz_commands_on_ethernet env VERBATIM_LINK_LAYER=ethernet
	${CMAKE_CURRENT_BINARY_DIR}/fuzz_commands -seed=1 -runs=10000 -len_control=0 -max_len=64)

set(parser parser.c address.c umr.c memcpy.c)
list(TRANSFORM parser PREPEND ${root}/src/device/mlx5/)
mlx5_fuzzer(wqes 300000 ${parser})

set(editor parse.c checksum.c edit.c)
list(TRANSFORM editor PREPEND ${root}/src/device/eth/)
mlx5_fuzzer(frames 200000 ${editor})
