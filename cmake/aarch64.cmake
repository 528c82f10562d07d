# SPDX-License-Identifier: BSD-2-Clause
# A toolchain file for Debian's cross compiler. Nothing of rdma-core is linked, and its headers are
# the same on every architecture, so the build machine's serve.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
