"""Time whole commands from a cold start, in turn with a process that only starts JAX."""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

JAX_ALONE = [sys.executable, "-c", "import jax; jax.devices()"]
COMMANDS = {
    "jaxnet sweep xor --seeds 500": [
        *(sys.executable, "-c", "from jaxnet.cli.main import run; run()"),
        *("sweep", "xor", "--seeds", "500"),
    ],
    "train_xor.py": [sys.executable, str(Path(__file__).with_name("train_xor.py"))],
}


def seconds(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=7)
    pairs = parser.parse_args().pairs
    print(f"{'medians':30}{'JAX alone':>10}{'command':>9}{'ratio':>7}")
    for name, command in COMMANDS.items():
        # The first pair also fills the caches of files and of bytecode.
        times = [(seconds(JAX_ALONE), seconds(command)) for _ in range(1 + pairs)][1:]
        alone, ours = map(statistics.median, zip(*times, strict=True))
        ratio = statistics.median(ours / alone for alone, ours in times)
        print(f"{name:30}{alone:10.2f}{ours:9.2f}{ratio:6.2f}x", flush=True)


if __name__ == "__main__":
    main()
