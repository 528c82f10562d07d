# SPDX-License-Identifier: BSD-2-Clause
# Each bench/NAME.c is a program: the target bench_NAME, and the file bench/NAME of the build tree.

add_custom_target(benchmarks DEPENDS product)
vb_glob(sources .)
foreach(source ${sources})
	get_filename_component(name ${source} NAME_WE)
	vb_program(bench_${name} ${source})
	set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name})
	add_dependencies(benchmarks bench_${name})
endforeach()
add_dependencies(benchmarks example_echo)
