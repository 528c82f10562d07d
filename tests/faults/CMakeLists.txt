# SPDX-License-Identifier: BSD-2-Clause
# Some of the mixes between two addresses, where a packet has one MTU and the window is finite.
foreach(mix a d e)
	vb_add_test(faults/exactly_once_apart_${mix}
		env TEST_APART=1 $<TARGET_FILE:faults_exactly_once> "*: ${mix}")
endforeach()
