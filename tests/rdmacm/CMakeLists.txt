# SPDX-License-Identifier: BSD-2-Clause
add_subdirectory(../fuzz/cm ${PROJECT_BINARY_DIR}/tests/fuzz/cm)
