"""Measure the study engine against its four limits, in about ten minutes or with --quick."""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from evoens.studies import run_study


def timed(study: Path | dict[str, object], out: Path | None = None, jobs: int = 1) -> float:
    start = time.perf_counter()
    results = run_study(study, out, jobs=jobs, report=False)
    seconds = time.perf_counter() - start
    if results["error"].notna().any():
        sys.exit(results["error"].dropna().iloc[0])
    return seconds


def trivial_study(folder: Path, cells: int) -> Path:
    """Cells that do next to nothing, 100 a repeat, so that their time is the engine's."""
    p = np.random.default_rng(0).random((20, 100))
    np.savez(folder / "pool.npz", predictions=np.stack([1 - p, p], axis=2), y=np.arange(100) % 2)
    methods = ", ".join(f'{{ name = "first", label = "first {i}" }}' for i in range(20))
    path = folder / f"{cells}.toml"
    path.write_text(
        f'datasets = ["pool.npz"]\nrepeats = {cells // 100}\nsizes = [1, 2, 3, 4, 5]\n'
        f"methods = [{methods}]\n"
    )
    return path


def watch_memory(samples: list[int], stop: threading.Event) -> None:
    while not stop.wait(0.05):
        samples.append(psutil.Process().memory_info().rss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    cells, lengths = (2_000, [2]) if parser.parse_args().quick else (100_000, [80, 400])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        timed(trivial_study(folder, 100))  # compiles the kernels
        study, out = trivial_study(folder, cells), folder / "out"
        samples: list[int] = []
        stop = threading.Event()
        threading.Thread(target=watch_memory, args=(samples, stop)).start()
        try:
            seconds = timed(study, out)
        finally:
            stop.set()
        print(f"Time per trivial cell: {1000 * seconds / cells:.2f} ms (limit 10)")
        # The last tenth is left out, as the table of results that is returned does grow.
        early, late = (samples[int(share * len(samples))] / 1e6 for share in (0.1, 0.9))
        print(f"Memory 10% and 90% through {cells:,} cells: {early:.0f} and {late:.0f} MB")

        command = [sys.executable, "-m", "evoens", "run", str(study), "--out", str(out), "--quiet"]
        for what in ("Writing their report", "Resuming the finished study (limit 10 s)"):
            start = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            print(f"{what}: {time.perf_counter() - start:.1f} s")

    # Workers take seconds to start, which counts for more the shorter the study.
    methods = ["greedy", "qp", "evolve_trees", "nsga2", "evolve_patterns", "full", "fresh"]
    real = {"datasets": ["cancer"], "methods": methods}
    timed(real | {"repeats": 1})
    for repeats in lengths:
        one, two = (timed(real | {"repeats": repeats}, jobs=jobs) for jobs in (1, 2))
        print(
            f"{repeats} repeats. One worker {one:.1f} s, two {two:.1f} s: "
            f"{one / two:.2f} times as fast (limit 1.7 on a long study)"
        )


if __name__ == "__main__":
    main()
