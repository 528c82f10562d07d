# SPDX-License-Identifier: BSD-2-Clause
# find_package(Verbatim) gives the target Verbatim::verbatim, for <verbatim/ib_verbs.h>.

if(NOT TARGET Verbatim::verbatim)
	get_filename_component(Verbatim_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
	add_library(Verbatim::verbatim SHARED IMPORTED)
	set_target_properties(Verbatim::verbatim PROPERTIES
		IMPORTED_LOCATION "${Verbatim_PREFIX}/lib/libverbatim.so.1"
		IMPORTED_SONAME libverbatim.so.1
		INTERFACE_INCLUDE_DIRECTORIES "${Verbatim_PREFIX}/include"
		INTERFACE_LINK_LIBRARIES -pthread)
endif()
