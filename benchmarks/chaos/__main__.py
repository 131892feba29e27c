"""python -m benchmarks.chaos [--short] [--seed N] [--without intent|sweeper]"""

import argparse
import asyncio
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import uvloop

from benchmarks.chaos.checker import Report, check
from benchmarks.chaos.launcher import MUTATIONS
from benchmarks.chaos.run import FULL, SHORT, Phase, run_on_own_servers
from benchmarks.chaos.table import table


async def run(phases: list[Phase], folder: Path, seed: int, without: str | None) -> Report:
    running = asyncio.current_task()
    assert running is not None
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    return check(
        [
            await run_on_own_servers(phase, folder / f"phase-{number}", seed=f"{seed}.{number}", without=without)
            for number, phase in enumerate(phases, 1)
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description="Exits 1 if a promise is broken.")
    parser.add_argument("--seed", type=int, default=1, help="fixes the tasks and the faults, but not their timing")
    parser.add_argument("--short", action="store_true", help="about a minute, on one broker")
    parser.add_argument("--without", choices=MUTATIONS, help="patch a safeguard out, to see the check fail")
    args = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="reach-chaos-"))
    print(f"Logs are in {folder}, and stay there unless the run passes.", file=sys.stderr)
    report = uvloop.run(run([SHORT] if args.short else FULL, folder, args.seed, args.without))
    print(table(report))
    if report.passed:
        shutil.rmtree(folder)
    return 0 if report.passed else 1


sys.exit(main())
