"""Run as a script. Reads "+GROUP" and "-GROUP" lines, and kills the process groups that are left when they end.

The gateway holds the other end of the pipe, so that happens however it dies, SIGKILL included.
"""

import contextlib
import os
import signal
import sys


def main() -> None:
    groups: set[int] = set()
    for change in map(int, sys.stdin):
        (groups.add if change > 0 else groups.discard)(abs(change))
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    main()
