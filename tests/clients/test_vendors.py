# SPDX-License-Identifier: BSD-2-Clause
"""Programs that use another vendor's library load, and learn that the device is not that one's."""
import errno
import re
import subprocess
from pathlib import Path

import pytest

from symbols import LIBRARIES, VENDORS, public_symbols, system_library

# From rdma-core's providers, by the pattern of the call's name: the C type, the result, and errno.
CONVENTIONS = [
    ("hnsdv_is_supported", "_Bool", 0, 0),
    ("ionic_dv_.*_get_", "unsigned char", 0, 0),
    ("ionic_dv_pd_set_", "int", errno.EPERM, None),
    ("efadv_get_max_", "int", -errno.EOPNOTSUPP, None),
    (".*_(create|alloc|from)_", "void *", 0, errno.EOPNOTSUPP),
    ("", "int", errno.EOPNOTSUPP, None),
]


@pytest.mark.parametrize("vendor", VENDORS)
def test_each_call_fails_in_its_own_convention(host, vendor):
    library = host.product.libraries / f"lib{vendor}.so.1"
    calls = {name: next(row[1:] for row in CONVENTIONS if re.match(row[0], name))
             for name in sorted(symbol.split("@")[0] for symbol in public_symbols(library))}
    source = host.directory / "calls.c"
    source.write_text("#include <errno.h>\n#include <stdio.h>\nint main(void) { long result;\n" +
                      "".join(f"{kind} {name}(void); errno = 0; result = (long){name}();\n"
                              'printf("%ld %d\\n", result, errno);\n'
                              for name, (kind, _, _) in calls.items()) + "}\n")
    ran = host.run([host.compile(source, [library, "-Wl,--allow-shlib-undefined"])])
    lines = ran.stdout.splitlines()
    assert len(lines) == len(calls) and ran.stderr == ""
    for (name, (_, result, error)), line in zip(calls.items(), lines):
        found = [int(word) for word in line.split()]
        assert found == [result, found[1] if error is None else error], name


def test_a_program_bound_to_the_system_libraries_loads(host):
    """As DPDK and SPDK are: to all of them, and perhaps by DT_RPATH."""
    libraries = list(filter(None, map(system_library, LIBRARIES)))
    program = host.compile("open_device.c", [
        "-Wl,--no-as-needed,-z,now", *libraries,
        f"-Wl,--disable-new-dtags,-rpath,{libraries[0].parent}"])
    ran = host.run([program])
    assert (ran.stdout, ran.stderr) == ("mlx5_0\n", "")


@pytest.mark.parametrize("suffix", ["", ".1"])
@pytest.mark.parametrize("vendor", VENDORS)
def test_dlopen(host, vendor, suffix):
    symbol = (Path(__file__).parent / f"abi/lib{vendor}.so.1.txt").read_text().split()[0]
    found = host.run([host.compile("load_library.c", "-ldl"), f"lib{vendor}.so{suffix}",
                      *symbol.split("@@")])
    assert Path(found.stdout.strip()).parent == host.product.libraries


def test_each_provider_that_programs_can_link_has_a_stand_in():
    files = subprocess.check_output(["dpkg-query", "-L", "ibverbs-providers"], text=True)
    theirs = set(re.findall(r"/(lib\w+\.so\.\d+)$", files, re.M))
    assert theirs and theirs - set(LIBRARIES) == set()
