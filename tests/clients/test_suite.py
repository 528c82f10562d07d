# SPDX-License-Identifier: BSD-2-Clause
"""The generic cases of rdma-core's own suite."""
import pytest

from suite import check_suite


@pytest.mark.parametrize("link_layer", ["ethernet", "infiniband"])
def test_generic_cases(host, link_layer):
    host.options += ["--link-layer", link_layer]
    check_suite(host, "^test_(?!mlx5|efa)", f"generic-{link_layer}.txt")


@pytest.mark.parametrize("link_layer", ["ethernet", "infiniband"])
def test_what_the_card_lacks_on_the_generic_model(host, link_layer):
    host.options += ["--link-layer", link_layer, "--model", "generic"]
    check_suite(host, r"^test_(qpex|srq)\.", "other-model.txt")
