# SPDX-License-Identifier: BSD-2-Clause
# The build tree has the layout of the installed one: bin/, lib/ and lib/verbatim/.
cmake_minimum_required(VERSION 3.20)
project(Verbatim VERSION 0.1.0 LANGUAGES C)

option(VERBATIM_LTO "Optimize libverbatim across files" ON)
option(VERBATIM_WERROR "Treat warnings as errors" OFF)
option(VERBATIM_TESTS "Build the tests, which need cmocka" ON)
set(VERBATIM_SANITIZE "" CACHE STRING "Sanitizer build: address (with undefined) or thread")

include(cmake/flags.cmake)
include(cmake/libraries.cmake)
include(cmake/vendors.cmake)
include(cmake/kernel.cmake)
include(cmake/programs.cmake)

vb_glob(sources src/cli)
add_executable(verbatim-cli ${sources})
list(TRANSFORM VB_PRELOADED REPLACE ".+" "\"$<TARGET_SONAME_FILE_NAME:\\0>\"" OUTPUT_VARIABLE sonames)
list(JOIN sonames "," sonames)
target_compile_definitions(verbatim-cli PRIVATE
	VERBATIM_VERSION="${PROJECT_VERSION}" VERBATIM_PRELOADED=${sonames})
target_link_libraries(verbatim-cli PRIVATE verbatim ${CMAKE_DL_LIBS})
set_target_properties(verbatim-cli PROPERTIES
	OUTPUT_NAME verbatim
	RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
	INSTALL_RPATH "$ORIGIN/../lib")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
file(CREATE_LINK verbatim ${PROJECT_BINARY_DIR}/bin/verbatim-ssh SYMBOLIC)
install(TARGETS verbatim-cli DESTINATION bin)
install(FILES ${PROJECT_BINARY_DIR}/bin/verbatim-ssh DESTINATION bin)
install(DIRECTORY include/ DESTINATION include OPTIONAL)

# Everything that `verbatim run` needs, and all that `make install` installs.
add_custom_target(product DEPENDS verbatim-cli verbatim-kernel ${VB_PRELOADED})
include(cmake/package.cmake)

add_executable(Verbatim::command ALIAS verbatim-cli)
include(cmake/VerbatimTest.cmake)
enable_testing()
vb_add_subdirectories(examples)
vb_add_subdirectories(bench)
if(VERBATIM_TESTS)
	include(cmake/tests.cmake)
endif()
