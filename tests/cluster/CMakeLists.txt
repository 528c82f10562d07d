# SPDX-License-Identifier: BSD-2-Clause

# Tests of the verbs once more, between two hosts of a cluster, and over a cable with a delay.
foreach(test verbs/opcodes verbs/ordering verbs/windows mlx5/dc)
	string(REPLACE "/" "_" target ${test})
	vb_add_test(cluster/${target} env VERBATIM_HOSTS=9 VERBATIM_HOST=node2 TEST_CLUSTER=1
		sh -c [["$0" link set node3 delay=20us && exec "$1"]]
		$<TARGET_FILE:verbatim-cli> $<TARGET_FILE:${target}>)
endforeach()

add_subdirectory(../fuzz/topology ${PROJECT_BINARY_DIR}/tests/fuzz/topology)
