# SPDX-License-Identifier: BSD-2-Clause
"""A program's sanitizer and its allocator, with the library as it is installed."""
import pytest

WRITE, SEND, READ, FETCH_AND_ADD = 0, 2, 4, 6  # of enum ibv_wr_opcode
FINDINGS = {"free": "heap-use-after-free", "short": "heap-buffer-overflow"}


@pytest.mark.parametrize("side", ["requester", "responder"])
@pytest.mark.parametrize("opcode", [WRITE, SEND, READ, FETCH_AND_ADD])
def test_asan_sees_each_access_of_the_device(host, opcode, side):
    peer = host.compile("dangling.c", "-libverbs").rename(host.directory / "peer")
    program = host.compile("dangling.c", "-libverbs -fsanitize=address")
    reads = (side == "responder") == (opcode == READ) and opcode != FETCH_AND_ADD
    for size in [8] if opcode == FETCH_AND_ADD else [3, 8, 100, 4096, 1 << 20]:
        assert host.run([program, opcode, side, "sound", size, peer]).stderr == ""
        for bug, finding in FINDINGS.items():
            report = host.run([program, opcode, side, bug, size, peer],
                              {"ASAN_OPTIONS": "symbolize=0"}, status=1).stderr
            assert finding in report or bug == "short" and "unknown-crash" in report
            assert ("READ of size" if reads else "WRITE of size") in report


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_tsan_knows_that_a_completion_follows_its_request(host, compiler):
    program = host.compile("handoff.c", "-libverbs -fsanitize=thread", compiler)
    for options in [], ["--check"]:
        host.options += options
        ran = host.run([program])
        assert ran.stdout == "done\n" and "ThreadSanitizer" not in ran.stderr
    assert "ThreadSanitizer: data race" in host.run([program, "race"], status=66).stderr


@pytest.mark.parametrize("compiler, flags, env", [
    ("gcc", "", {}),
    ("gcc", "-l:libjemalloc.so.2", {"MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0"}),
    ("gcc", "-fsanitize=address", {"ASAN_OPTIONS": "quarantine_size_mb=1"}),
    ("clang", "-fsanitize=address", {"ASAN_OPTIONS": "quarantine_size_mb=1"}),
    ("gcc", "-fsanitize=thread", {}),
], ids=["glibc", "jemalloc", "gcc-asan", "clang-asan", "tsan"])
def test_a_region_keeps_the_pages_that_an_allocator_gives_back(host, compiler, flags, env):
    ran = host.run([host.compile("late_write.c", f"-libverbs {flags}", compiler)], env)
    assert ran.stdout == "success, nothing" and "is stale" in ran.stderr
