"""Measure how long `reach up` takes to be ready, its peak memory, and how long `reach --help` takes.

    python benchmarks/startup.py [RUNS]

Each figure is the median of RUNS (default 5), after one run that fills the caches. A bare interpreter is timed in the
same run, as the yardstick. Memory is the peak resident set of a whole run: start, one search, and shutdown.
"""

import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

REACH = str(Path(sys.executable).with_name("reach"))
CATALOG = Path(__file__).resolve().parents[1] / "examples" / "catalog.yaml"
# Without bytecode, every run would compile every module, which an installed program does once.
ENV = {name: value for name, value in os.environ.items() if not name.startswith(("REACH_", "PYTHONDONTWRITEBYTECODE"))}
RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


def seconds_of(*command: str) -> float:
    started = time.perf_counter()
    subprocess.run(command, env=ENV, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def one_start() -> tuple[float, float]:
    """Seconds until ready, and peak MB."""
    with tempfile.TemporaryDirectory() as data:
        command = [REACH, "up", "--port", "0", "--data", data, "--catalog", str(CATALOG)]
        started = time.perf_counter()
        process = subprocess.Popen(command, env=ENV | {"REACH_LOG_LEVEL": "warning"}, stdout=subprocess.PIPE, text=True)
        try:
            assert process.stdout is not None
            ready = re.search(r"is ready at (\S+)", process.stdout.readline())
            ready_s = time.perf_counter() - started
            if not ready:
                sys.exit("reach up did not start.")
            httpx.post(f"{ready[1]}/v1/search", json={"text": "where is my parcel"}).raise_for_status()
        finally:
            os.kill(process.pid, signal.SIGTERM)
            usage = os.wait4(process.pid, 0)[2]
    return ready_s, usage.ru_maxrss * RSS_UNIT_BYTES / 1e6


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 5
    rounds = [
        (seconds_of(sys.executable, "-c", ""), seconds_of(REACH, "--help"), *one_start()) for _ in range(runs + 1)
    ]
    python_s, help_s, ready_s, peak_mb = map(statistics.median, zip(*rounds[1:], strict=True))
    print(f"bare interpreter  {python_s:6.3f} s")
    print(f"reach --help      {help_s:6.3f} s   {help_s / python_s:5.1f} x the interpreter")
    print(f"reach up, ready   {ready_s:6.3f} s   {ready_s / python_s:5.1f} x the interpreter")
    print(f"reach up, peak    {peak_mb:6.0f} MB")


if __name__ == "__main__":
    main()
