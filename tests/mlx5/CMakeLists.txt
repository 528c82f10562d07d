# SPDX-License-Identifier: BSD-2-Clause
add_subdirectory(../fuzz/mlx5 ${PROJECT_BINARY_DIR}/tests/fuzz/mlx5)
