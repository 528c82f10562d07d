# SPDX-License-Identifier: BSD-2-Clause
vb_program(example_failover failover.c)
set_target_properties(example_failover PROPERTIES OUTPUT_NAME failover)
