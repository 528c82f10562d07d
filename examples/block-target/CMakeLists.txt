# SPDX-License-Identifier: BSD-2-Clause
# On its own, this builds against an installed Verbatim:
#     cmake -S examples/block-target -B build-example -DCMAKE_PREFIX_PATH=PREFIX

if(NOT TARGET verbatim)
	cmake_minimum_required(VERSION 3.16)
	project(BlockTarget LANGUAGES C)
	find_package(Verbatim REQUIRED)

	add_executable(block-target target.c)
	target_link_libraries(block-target PRIVATE Verbatim::kernel)
	add_executable(block-client client.c)
	target_link_libraries(block-client PRIVATE rdmacm ibverbs)
else()
	vb_module(block-target target.c)
	vb_program(block-client client.c)
endif()
