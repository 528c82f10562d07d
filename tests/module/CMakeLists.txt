# SPDX-License-Identifier: BSD-2-Clause
# These are built as modules are, but have the harness's main().
foreach(target module-helpers module_cma module_library module_sa module_waiting module_warnings)
	target_link_libraries(${target} PRIVATE verbatim-kernel)
endforeach()
