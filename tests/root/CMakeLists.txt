# SPDX-License-Identifier: BSD-2-Clause
target_link_libraries(root_privileges PRIVATE verbs-helpers)
