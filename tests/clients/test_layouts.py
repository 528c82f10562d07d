# SPDX-License-Identifier: BSD-2-Clause
"""The compiler compares what we declare of newer releases with the headers that have it."""
import re
import subprocess
from pathlib import Path

import pytest

from harness import SOURCE

THEIR_HEADERS = ["infiniband/verbs.h", "infiniband/mlx5dv.h", "infiniband/mlx5_api.h",
                 "rdma/rdma_cma.h", "rdma/rsocket.h"]
# Where both declare a function, they must agree too.
OUR_HEADERS = ["verbs/compat.h", "mlx5/compat.h", "rdmacm/compat.h", "device/mem/mkey.h",
               "device/transport/wqe.h"]

# Their struct, ours, what leads to the members in ours, and the members.
STRUCTS = [
    ("ibv_fd_arr", "struct vb_fd_arr", "", "arr count"),
    ("ibv_mr_init_attr", "struct vb_mr_init_attr", "",
     "length access comp_mask iova addr fd fd_offset dmah buf"),
    ("ibv_port_attr", "union vb_port_attr", "newer.", "active_speed_ex"),
    ("ibv_qp_ex", "union vb_qp_ex", "newer.", "wr_atomic_write wr_flush"),
    ("mlx5dv_context_attr", "struct context_attr", "", "flags comp_mask fds"),
    ("mlx5dv_context", "struct context_answer", "", "max_dc_rd_atom max_dc_init_rd_atom"),
]

# Their prefix, ours, and the rest of each name.
CONSTANTS = [
    ("IBV_", "VB_", "QP_EX_WITH_FLUSH QP_EX_WITH_ATOMIC_WRITE EVENT_DEVICE_SPEED_CHANGE WC_FLUSH "
     "WC_ATOMIC_WRITE ACCESS_FLUSH_GLOBAL ACCESS_FLUSH_PERSISTENT"),
    ("IBV_", "VB_IBV_", "WR_FLUSH WR_ATOMIC_WRITE"),
    ("IBV_REG_MR_MASK_", "VB_REG_MR_", "IOVA ADDR FD FD_OFFSET DMAH BUF"),
    ("IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC", "VB_PARENT_DOMAIN_ALLOW_UNPROTECTED",
     ""),
    ("RDMA_CM_EVENT_", "VB_CM_EVENT_", "ADDRINFO_RESOLVED ADDRINFO_ERROR USER"),
    ("MLX5DV_", "", "CONTEXT_FLAGS_BLUEFLAME CONTEXT_MASK_MAX_DC_RD_ATOM OBJ_DEVX"),
    ("MLX5DV_CONTEXT_ATTR_MASK_", "CONTEXT_ATTR_", "FD_ARRAY"),
    ("MLX5DV_UAR_ALLOC_TYPE_", "UAR_", "NC_DEDICATED"),
]


def comparisons(headers):
    """Yields each as an expression of C, and whether the text `headers` has their side of it."""
    for theirs, ours, path, members in STRUCTS:
        body = re.search(rf"^struct {theirs} {{.*?^}};", headers, re.M | re.S)
        for member in members.split():
            yield (" && ".join(f"{at}(struct {theirs}, {member}) == {at}({ours}, {path}{member})"
                               for at in ("offsetof", "VB_END_OF")),
                   body and re.search(rf"\b{member}[;)]", body[0]))
    for theirs, ours, names in CONSTANTS:
        for name in names.split(" "):
            yield (f"(long){theirs}{name} == (long){ours}{name}",
                   re.search(rf"\b{theirs}{name}\b", headers))


def compare(include):
    """Returns how many comparisons these headers allow, and how many there are."""
    found = list(comparisons("".join((include / name).read_text() for name in THEIR_HEADERS)))
    source = [f"#include <{name}>" for name in THEIR_HEADERS + OUR_HEADERS]
    asserted = [f'_Static_assert({same}, "{same}");' for same, possible in found if possible]
    subprocess.run(["cc", "-fsyntax-only", "-D_GNU_SOURCE", f"-I{include}", f"-I{SOURCE}/src",
                    f"-I{SOURCE}/include", "-xc", "-"], input="\n".join(source + asserted),
                   text=True, check=True)
    return len(asserted), len(found)


def test_against_the_system_headers():
    assert compare(Path("/usr/include"))[0] > 0


@pytest.mark.conda
def test_against_the_newest_headers(conda):
    compared, declared = compare(conda.parent / "include")
    assert compared == declared
