# SPDX-License-Identifier: BSD-2-Clause
"""What a shared library exports."""
import subprocess

LIBRARIES = ["libibverbs.so.1", "librdmacm.so.1", "libmlx5.so.1", "libefa.so.1"]


def exported_symbols(library):
    """Each as NAME@@VERSION if that is the default version, else as NAME@VERSION or NAME."""
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return {name for _, kind, name in map(str.split, listing.splitlines()) if kind != "A"}


def public_symbols(library):
    return {symbol for symbol in exported_symbols(library) if "_PRIVATE" not in symbol}
