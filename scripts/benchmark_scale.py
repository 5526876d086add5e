"""Time and peak memory at ten times the runs, epochs and rows, and for a million seeds.

Each line is measured in a new process. The time is of a second call, which compiles nothing.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from benchmark import STANDARD, Workload, made_up, workload

import jaxnet as jn

XOR, NARROW = STANDARD["xor"], STANDARD["narrow"]
CASES = {
    "xor": XOR,
    "xor, 10x runs": XOR._replace(seeds=10 * XOR.seeds),
    "xor, 10x epochs": XOR._replace(recipe=XOR.recipe.replace(epochs=10 * XOR.recipe.epochs)),
    "narrow": NARROW,
    "narrow, 10x runs": NARROW._replace(seeds=10 * NARROW.seeds),
    "narrow, 10x epochs": NARROW._replace(recipe=NARROW.recipe.replace(epochs=200)),
    "narrow, 10x rows": NARROW._replace(data=made_up(10 * len(NARROW.data), 8, None)),
    "2-2-1, a million seeds": workload(XOR.data, 1_000_000, (2,), 2000, learning_rate=0.05),
}


def measure(work: Workload) -> tuple[float, float]:
    jn.sweep(*work._replace(seeds=min(work.seeds, 50_000)), progress=False)
    started = time.perf_counter()
    jn.sweep(*work, progress=False).summary()
    seconds = time.perf_counter() - started
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def main() -> None:
    print(f"{'':24}{'seconds':>9}{'peak MiB':>10}")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name, (seconds, peak) in zip(CASES, pool.map(measure, CASES.values()), strict=True):
            print(f"{name:24}{seconds:9.2f}{peak:10.0f}", flush=True)


if __name__ == "__main__":
    main()
