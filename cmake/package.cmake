# SPDX-License-Identifier: BSD-2-Clause
# What a user's build finds libverbatim by: verbatim.pc and a CMake package. Both can be moved.

include(CMakePackageConfigHelpers)
configure_file(cmake/verbatim.pc.in verbatim.pc @ONLY)
write_basic_package_version_file(VerbatimConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/verbatim.pc DESTINATION lib/pkgconfig)
install(FILES cmake/VerbatimConfig.cmake ${PROJECT_BINARY_DIR}/VerbatimConfigVersion.cmake
	DESTINATION lib/cmake/Verbatim)
