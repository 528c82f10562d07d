# SPDX-License-Identifier: BSD-2-Clause
# Compiler and linker flags that all targets share.

if(NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Every run path is relative to $ORIGIN, so the build tree needs none of its own.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
# Link again only when an object changes, not whenever a library below does.
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
add_compile_options(-fno-plt -fno-semantic-interposition -pthread)
add_link_options(-pthread LINKER:--as-needed)
include_directories(src include)

if(VERBATIM_WERROR)
	add_compile_options(-Werror)
endif()

if(VERBATIM_SANITIZE STREQUAL "address")
	set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(VERBATIM_SANITIZE STREQUAL "thread")
	set(sanitize -fsanitize=thread)
	# GCC warns that TSan does not model fences; ours order memory between processes.
	add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
elseif(VERBATIM_SANITIZE)
	message(FATAL_ERROR "VERBATIM_SANITIZE is '${VERBATIM_SANITIZE}': use address or thread")
endif()

if(VERBATIM_SANITIZE)
	add_compile_options(${sanitize} -O1 -fno-omit-frame-pointer)
	add_link_options(${sanitize})
	set(VERBATIM_LTO OFF)
endif()

if(VERBATIM_LTO)
	include(CheckIPOSupported)
	check_ipo_supported(RESULT VERBATIM_LTO)
endif()

include(CheckIncludeFile)
foreach(header infiniband/verbs.h infiniband/mlx5dv.h infiniband/umad.h rdma/rdma_cma.h)
	string(MAKE_C_IDENTIFIER "HAVE_${header}" found)
	check_include_file(${header} ${found})
	if(NOT ${found})
		unset(${found} CACHE)
		message(FATAL_ERROR "<${header}> is missing: `make packages` installs rdma-core's headers")
	endif()
endforeach()
