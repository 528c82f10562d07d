# SPDX-License-Identifier: BSD-2-Clause

# The library keeps its codec to itself.
set(codec ${PROJECT_SOURCE_DIR}/src/link/roce/wire.c ${PROJECT_SOURCE_DIR}/src/link/roce/icrc.c)
target_sources(roce-helpers PRIVATE ${codec})
target_sources(roce_dc PRIVATE ${PROJECT_SOURCE_DIR}/tests/mlx5/dc.c)

# The tests of the verbs once more, between two hosts: those that hold on a link which can lose
# packets, and does not wait for a stopped peer.
foreach(test verbs/atomics verbs/cq_events verbs/drain verbs/errors verbs/opcodes verbs/ordering
	verbs/placement verbs/srq verbs/tag_matching verbs/windows verbs/words verbs/xrc verbs/xrc_lives mlx5/dc mlx5/dc_lives mlx5/rings)
	string(REPLACE "/" "_" target ${test})
	vb_add_test(roce/${target} $<TARGET_FILE:${target}>)
	set_tests_properties(roce/${target} PROPERTIES ENVIRONMENT TEST_APART=1)
endforeach()

add_subdirectory(../fuzz/roce ${PROJECT_BINARY_DIR}/tests/fuzz/roce)
