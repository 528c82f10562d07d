# SPDX-License-Identifier: BSD-2-Clause
# What is installed beside the command and the libraries, and the Debian package of it all.

# A user's build finds the libraries by pkg-config or a CMake package. Both can be moved.
include(CMakePackageConfigHelpers)
list(JOIN VB_MODULE_FLAGS " " module_flags)
foreach(file verbatim.pc verbatim-kernel.pc VerbatimConfig.cmake)
	configure_file(cmake/${file}.in ${file} @ONLY)
endforeach()
write_basic_package_version_file(VerbatimConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/verbatim.pc ${PROJECT_BINARY_DIR}/verbatim-kernel.pc
	DESTINATION lib/pkgconfig)
install(FILES ${PROJECT_BINARY_DIR}/VerbatimConfig.cmake
	${PROJECT_BINARY_DIR}/VerbatimConfigVersion.cmake cmake/VerbatimTest.cmake
	DESTINATION lib/cmake/Verbatim)
# Under /usr, that is where Debian's Python looks.
install(FILES python/pytest_verbatim.py DESTINATION lib/python3/dist-packages)

install(DIRECTORY docs/ DESTINATION share/doc/verbatim)
install(FILES LICENSE DESTINATION share/doc/verbatim RENAME copyright)

# vb_install_output(SUBCOMMAND PATH): installs what `verbatim SUBCOMMAND` prints.
function(vb_install_output subcommand path)
	set(file ${PROJECT_BINARY_DIR}/${path})
	get_filename_component(directory ${path} DIRECTORY)
	file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${directory})
	# The builder's own VERBATIM_* variables must not matter.
	add_custom_command(OUTPUT ${file} DEPENDS verbatim-cli verbatim VERBATIM
		COMMAND env -i $<TARGET_FILE:verbatim-cli> ${subcommand} > ${file})
	add_custom_target(${subcommand} DEPENDS ${file})
	add_dependencies(product ${subcommand})
	install(FILES ${file} DESTINATION ${directory})
endfunction()

if(NOT CMAKE_CROSSCOMPILING AND NOT VERBATIM_SANITIZE)
	vb_install_output(manual share/man/man1/verbatim.1)
	vb_install_output(completion share/bash-completion/completions/verbatim)
endif()

# The drop-ins lie in /usr/lib/verbatim, where the loader does not look by itself. The package has
# no shlibs file and provides nothing, so no other package can come to depend on them.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME verbatim)
set(CPACK_PACKAGE_CONTACT "The Verbatim authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "RDMA adapter in software")
set(CPACK_PACKAGE_DESCRIPTION
	"Under \"verbatim run\", unmodified RDMA programs find a working device, with no\n"
	"card, no root and no kernel module. The system's RDMA libraries stay as they are.")
string(JOIN "" CPACK_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
	OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# ISA-L is opened at run time, and only makes checksums faster.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libisal2)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ibverbs-utils, infiniband-diags, perftest, libibverbs-dev")
# Packaging needs the product alone, not the tests.
set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON)
include(CPack)
