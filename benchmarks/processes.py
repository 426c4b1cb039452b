"""The throughput of examples/data_parallel.py in one process and in two, on one core each.

The runs take turns, and each one's median counts. Exits 1 unless Pliant's second process gains 1.6
times, and its two beat those of JAX's `cpu` platform with Gloo.
"""

import re
import statistics
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples" / "data_parallel.py"
ROUNDS, STEPS, LEAST_GAIN = 3, 25, 1.6


def tokens_a_second(platform, processes):
    options = f"--platform={platform} --processes={processes} --cores=1 --steps={STEPS}"
    printed = subprocess.check_output([sys.executable, EXAMPLE, *options.split()], text=True)
    return int(re.search(r"(\d+) tokens a second", printed)[1])


if __name__ == "__main__":
    runs = {(platform, count): [] for platform in ("pliant", "cpu") for count in (1, 2)}
    for _ in range(ROUNDS):
        for setting, figures in runs.items():
            figures.append(tokens_a_second(*setting))
    speed = {setting: statistics.median(figures) for setting, figures in runs.items()}
    print(f"{'tokens a second':16}{'1 process':>12}{'2':>10}{'gain':>8}")
    for platform in ("pliant", "cpu"):
        one, two = speed[platform, 1], speed[platform, 2]
        print(f"{platform:16}{one:12}{two:10}{two / one:8.2f}")
    sys.exit(speed["pliant", 2] < max(LEAST_GAIN * speed["pliant", 1], speed["cpu", 2]))
