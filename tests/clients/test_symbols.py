# SPDX-License-Identifier: BSD-2-Clause
"""The drop-ins export what rdma-core's libraries export, at the same versions, and no more."""
from pathlib import Path

import pytest

from symbols import LIBRARIES, exported_symbols, public_symbols, system_library


@pytest.mark.parametrize("library", LIBRARIES)
def test_same_as_rdma_core_65(product, library):
    listed = (Path(__file__).parent / "abi" / f"{library}.txt").read_text().split()
    assert public_symbols(product.libraries / library) == set(listed)


@pytest.mark.parametrize("library", list(filter(system_library, LIBRARIES)))
def test_all_of_the_system_library(product, library):
    theirs, ours = ({symbol.replace("@@", "@") for symbol in public_symbols(file)}
                    for file in (system_library(library), product.libraries / library))
    assert theirs and theirs - ours == set()


@pytest.mark.parametrize("release", [34, 57, 59, 64, 65])
@pytest.mark.parametrize("name", ["ibv_query_gid_type", "ibv_wr_opcode_str"])
def test_the_private_symbols_that_programs_import(product, name, release):
    ours = exported_symbols(product.libraries / "libibverbs.so.1")
    assert f"{name}@IBVERBS_PRIVATE_{release}" in {s.replace("@@", "@") for s in ours}


def test_libverbatim_keeps_its_interface(product):
    """A released symbol never goes or changes its version. A new one takes a new version."""
    listed = (Path(__file__).parent / "abi/libverbatim.so.1.txt").read_text().split()
    assert public_symbols(product.prefix / "lib/libverbatim.so.1") == set(listed)


def test_libverbatim_keeps_to_its_prefixes(product):
    exported = exported_symbols(product.prefix / "lib/libverbatim.so.1")
    assert exported and {s for s in exported if not s.lstrip("_").startswith(("vb_", "ib_", "rdma_",
                                                                              "sg_"))} == set()
