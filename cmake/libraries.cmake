# SPDX-License-Identifier: BSD-2-Clause
# libverbatim, which holds all state, and the libraries that `verbatim run` preloads.

# vb_glob(VARIABLE DIRECTORY...): the C files directly in each directory.
function(vb_glob variable)
	list(TRANSFORM ARGN APPEND "/*.c" OUTPUT_VARIABLE patterns)
	file(GLOB found CONFIGURE_DEPENDS ${patterns})
	set(${variable} ${found} PARENT_SCOPE)
endfunction()

# vb_shared_library(NAME DIRECTORY MAP SOURCE...): libNAME.so.1, exporting what MAP lists.
function(vb_shared_library name directory map)
	add_library(${name} SHARED ${ARGN})
	set_target_properties(${name} PROPERTIES
		SOVERSION 1
		LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${directory})
	# nodelete: the service thread and the fork handlers outlive a dlclose.
	target_link_options(${name} PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
	# Clang leaves a sanitizer's runtime to the executable.
	if(NOT (VERBATIM_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL "Clang"))
		target_link_options(${name} PRIVATE LINKER:-z,defs)
	endif()
	file(GLOB map CONFIGURE_DEPENDS ${map})
	if(map)
		target_link_options(${name} PRIVATE LINKER:--version-script=${map})
		set_target_properties(${name} PROPERTIES LINK_DEPENDS ${map})
	endif()
	install(TARGETS ${name} DESTINATION ${directory})
endfunction()

# vb_preloaded_library(NAME SOURCE_DIRECTORY LIBRARY...): an edge over libverbatim.
function(vb_preloaded_library name source_directory)
	file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${source_directory}/*.c)
	vb_shared_library(${name} lib/verbatim ${source_directory}/lib${name}.map ${sources})
	target_link_libraries(${name} PRIVATE verbatim ${ARGN})
	set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/..")
	set(VB_PRELOADED ${VB_PRELOADED} ${name} PARENT_SCOPE)
endfunction()

vb_glob(flat src/util src/topology src/fabric src/check src/core src/mgmt src/mad src/cm
	src/netlink src/sysfs)
file(GLOB_RECURSE nested CONFIGURE_DEPENDS src/link/*.c src/device/*.c)
set(VB_LIBRARY_SOURCES ${flat} ${nested})
vb_shared_library(verbatim lib src/core/libverbatim.map ${VB_LIBRARY_SOURCES})
target_link_libraries(verbatim PRIVATE ${CMAKE_DL_LIBS})
# These see the system calls of a sanitizer's runtime, where instrumented code cannot run.
set_source_files_properties(src/device/mem/unmapping.c src/util/ranges.c src/util/syscall_hook.c
	PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
# The edges stay out of LTO: it would part their .symver directives from the definitions.
set_target_properties(verbatim PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${VERBATIM_LTO})
# The data path is many short functions that pass small structs. Inlining more, and neither
# gathering fields into vectors nor clearing with "rep stos", takes 15% off a message.
if(VERBATIM_LTO AND CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
	set(tuning -O3 -fno-tree-vectorize --param=max-inline-insns-auto=60 --param=inline-unit-growth=60)
	target_compile_options(verbatim PRIVATE ${tuning})
	target_link_options(verbatim PRIVATE ${tuning})
	if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
		target_link_options(verbatim PRIVATE
			-mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign)
	endif()
endif()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/verbatim)
vb_preloaded_library(verbatim-paths src/sysfs/preload ${CMAKE_DL_LIBS})
vb_preloaded_library(verbatim-process src/util/preload ${CMAKE_DL_LIBS})
foreach(name ${VB_PRELOADED})
	# A sanitizer's runtime calls these while it starts, before instrumented code can run.
	target_compile_options(${name} PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
endforeach()
if(TARGET verbatim-process)
	# The loader puts an auxiliary filter just before its library, and so before libc in a program
	# that links libverbatim and has no launcher.
	target_link_options(verbatim PRIVATE LINKER:--auxiliary=libverbatim-process.so.1)
	set_target_properties(verbatim PROPERTIES INSTALL_RPATH "$ORIGIN/verbatim")
endif()
vb_preloaded_library(ibverbs src/verbs)
vb_preloaded_library(rdmacm src/rdmacm ibverbs)
vb_preloaded_library(mlx5 src/mlx5 ibverbs)
vb_preloaded_library(ibumad src/umad)
set_target_properties(ibumad PROPERTIES SOVERSION 3)
