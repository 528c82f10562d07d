# SPDX-License-Identifier: BSD-2-Clause
vb_program(example_devx loopback.c)
set_target_properties(example_devx PROPERTIES OUTPUT_NAME loopback)
