# SPDX-License-Identifier: BSD-2-Clause
foreach(target mgmt_administrator mgmt_agents mgmt_managers)
	target_link_libraries(${target} PRIVATE cluster-helpers rdmacm-helpers)
endforeach()

add_subdirectory(../fuzz/mgmt ${PROJECT_BINARY_DIR}/tests/fuzz/mgmt)
