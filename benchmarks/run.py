"""Run each benchmark in its own process, and print one table: `python -m benchmarks.run [topic ...]`."""

import importlib
import os
import platform
import subprocess
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import DATA

PEERS = [
    "pyagrum",
    "pgmpy",
    "hmmlearn",
    "stepmix",
    "bambi",
    "scikit-learn",
    "pymc",
    "nutpie",
    "arviz",
    "numba",
    "numpy",
]
TOPICS = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def run_topic(topic: str) -> None:
    warnings.simplefilter("ignore")
    for result in importlib.import_module(f"benchmarks.bench_{topic}").run():
        cells = [
            result.work,
            result.ours,
            result.peer,
            result.measured,
            result.target,
            "yes" if result.met else "**no**",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main(topics: list[str]) -> int:
    if not DATA.is_dir():
        sys.exit("The benchmarks need ../shared/data, which is not part of the project.")
    if unknown := set(topics) - set(TOPICS):
        sys.exit(f"Unknown topic {', '.join(unknown)}. Choose from {', '.join(TOPICS)}.")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in PEERS))
    print("\n| Work | dirinet | Peer | Measured | Target | Met |\n|---|---|---|---|---|---|", flush=True)
    commands = (
        [sys.executable, "-c", f"from benchmarks.run import *; run_topic({t!r})"] for t in topics or TOPICS
    )
    return max(abs(subprocess.call(command)) for command in commands)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
