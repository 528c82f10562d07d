# SPDX-License-Identifier: BSD-2-Clause
vb_program(example_echo echo.c)
set_target_properties(example_echo PROPERTIES OUTPUT_NAME echo)

if(VERBATIM_TESTS)
	verbatim_add_test(NAME examples/echo OPTIONS --check COMMAND example_echo)
	verbatim_add_test(NAME examples/echo-calls SWEEP COMMAND example_echo)
	verbatim_add_test(NAME examples/echo-completions SWEEP OPTIONS --completions COMMAND example_echo)
endif()
