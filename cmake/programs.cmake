# SPDX-License-Identifier: BSD-2-Clause
# What the tests, the examples and the benchmarks share.

# vb_program(NAME SOURCE...): a program of the build tree that may call any of our libraries.
function(vb_program name)
	add_executable(${name} ${ARGN})
	target_link_libraries(${name} PRIVATE ibumad mlx5 rdmacm ibverbs verbatim ${CMAKE_DL_LIBS})
	set_target_properties(${name} PROPERTIES
		INSTALL_RPATH "${PROJECT_BINARY_DIR}/lib/verbatim;${PROJECT_BINARY_DIR}/lib")
	add_dependencies(${name} product)
endfunction()

# vb_module(NAME SOURCE...): the same for a kernel module.
function(vb_module name)
	vb_program(${name} ${ARGN})
	target_link_libraries(${name} PRIVATE verbatim-kernel)
endfunction()

# vb_add_subdirectories(DIRECTORY): adds it and its children, where they have a CMakeLists.txt.
function(vb_add_subdirectories directory)
	file(GLOB lists CONFIGURE_DEPENDS ${directory}/CMakeLists.txt ${directory}/*/CMakeLists.txt)
	foreach(list ${lists})
		get_filename_component(child ${list} DIRECTORY)
		add_subdirectory(${child})
	endforeach()
endfunction()
