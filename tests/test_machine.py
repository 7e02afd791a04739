"""Limits and faults of the machine: memory caps, and numba's cache."""

import os
import subprocess
import sys

import pytest

from evoens import _memory
from evoens._checks import check_memory

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")
GB = 10**9


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@linux_only
@pytest.mark.parametrize(("limit", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_ulimit_is_seen(limit, used):
    finished = python(f"""
import psutil, resource
from evoens._checks import check_memory
cap = psutil.Process().memory_info().{used} + 500_000_000
resource.setrlimit(resource.{limit}, (cap, cap))
check_memory("a small pool", 400_000_000)
check_memory("a large pool", 600_000_000)
""")
    assert "a large pool would take 0.6 GB, and the limit is the 0.5 GB" in finished.stderr


@linux_only
@pytest.mark.parametrize("capped", ["", "job", "job/step"])
@pytest.mark.parametrize(
    ("controller", "cap", "usage", "cache", "no_cap"),
    [
        ("", "memory.max", "memory.current", "inactive_file", "max"),
        ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file", 2**63),
    ],
)
def test_a_containers_cap_is_seen(
    controller, cap, usage, cache, no_cap, capped, tmp_path, monkeypatch
):
    (tmp_path / "own").write_text(f"3:cpu:/elsewhere\n0:{controller}:/job/step\n")
    for group in "", "job", "job/step":
        folder = tmp_path / controller / group
        folder.mkdir(parents=True, exist_ok=True)
        (folder / cap).write_text(f"{GB if group == capped else no_cap}\n")
        (folder / usage).write_text("900000000\n")
        (folder / "memory.stat").write_text(f"anon 5\n{cache} 100000000\n")
    monkeypatch.setattr(_memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(_memory, "_GROUP_ROOT", tmp_path)
    assert _memory.available_memory() == 200_000_000
    with pytest.raises(ValueError, match=r"0\.3 GB, and the limit is the 0\.2 GB"):
        check_memory("a pool", 300_000_000)


DRAW = """
import numpy
from evoens._compiled import uniform
print(uniform(numpy.zeros(1, numpy.uint64)))
"""
FIRST_DRAW = f"{(0xE220A8397B1DCDAF >> 11) / 2**53}\n"  # SplitMix64's first output from seed 0


def test_a_damaged_cache_is_named_and_mended(tmp_path):
    python(DRAW, NUMBA_CACHE_DIR=str(tmp_path))
    for pattern in "*.nbi", "*.nbc":
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:40])
        mending = python(DRAW, NUMBA_CACHE_DIR=str(tmp_path))
        assert mending.stdout == FIRST_DRAW
        assert f"numba's cache in {file.parent} is damaged" in mending.stderr
    mended = python(DRAW, NUMBA_CACHE_DIR=str(tmp_path))
    assert (mended.stdout, mended.stderr) == (FIRST_DRAW, "")


@linux_only
def test_a_full_disk_under_the_cache_is_named_and_not_fatal(tmp_path):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    finished = python(no_room + DRAW, NUMBA_CACHE_DIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1")
    assert finished.stdout == FIRST_DRAW
    assert f"numba's cache in {tmp_path}" in finished.stderr
    assert "cannot be written" in finished.stderr
