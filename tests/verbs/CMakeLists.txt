# SPDX-License-Identifier: BSD-2-Clause

# The tests in which RC moves data once more, with the fast path off. The RoCE link never takes it.
foreach(name atomics card_completions cq cq_events cq_resize drain errors flush opcodes ordering placement posting
	qp_states retry short_messages srq traffic_model windows words)
	vb_add_test(slow/${name} $<TARGET_FILE:verbs_${name}>)
	set_property(TEST slow/${name} APPEND PROPERTY ENVIRONMENT VERBATIM_NO_FAST_PATH=1)
endforeach()
