# SPDX-License-Identifier: BSD-2-Clause
# The program of `make interop`. It links the system's libibverbs, which the guest runs.

find_library(SYSTEM_IBVERBS ibverbs)
vb_glob(support ${PROJECT_SOURCE_DIR}/tests/support)
list(FILTER support EXCLUDE REGEX "/peer\\.c$")
add_executable(interop_verbs EXCLUDE_FROM_ALL verbs.c tcp_peer.c ${support})
target_include_directories(interop_verbs PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(interop_verbs PRIVATE ${SYSTEM_IBVERBS} ${CMOCKA})
add_dependencies(interop_verbs product)
