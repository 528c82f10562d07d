# SPDX-License-Identifier: BSD-2-Clause
"""What a shared library exports."""
import subprocess
from pathlib import Path

VENDORS = ["efa", "hns", "ionic", "mana", "mlx4"]
LIBRARIES = [f"lib{name}.so.1" for name in ["ibverbs", "rdmacm", "mlx5", *VENDORS]]
LIBRARIES.append("libibumad.so.3")


def system_library(name):
    """None if the system's rdma-core is older than this library."""
    path = Path(subprocess.check_output(["cc", f"-print-file-name={name}"], text=True).strip())
    return path if path.is_absolute() else None


def exported_symbols(library):
    """Each as NAME@@VERSION if that is the default version, else as NAME@VERSION or NAME."""
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return {name for _, kind, name in map(str.split, listing.splitlines()) if kind != "A"}


def public_symbols(library):
    return {symbol for symbol in exported_symbols(library) if "_PRIVATE" not in symbol}
