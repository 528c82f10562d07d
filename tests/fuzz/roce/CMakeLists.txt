# SPDX-License-Identifier: BSD-2-Clause
# Packets from another host under libFuzzer, through the link and the whole device.
if(TARGET instrumented_library)
	vb_library_fuzzer(fuzz_packets ${CMAKE_CURRENT_SOURCE_DIR}/fuzz_packets.c)
	vb_add_test(roce/fuzz ${CMAKE_CURRENT_BINARY_DIR}/fuzz_packets -seed=1 -runs=4000
		-len_control=0 -max_len=1024)
endif()
