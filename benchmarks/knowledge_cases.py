"""Adds questions that a corpus cannot answer to its cases, so that `reach eval knowledge` also measures the threshold.

    python benchmarks/knowledge_cases.py DATA OUT && reach eval knowledge OUT

They are 200 requests to a voice assistant for each language. A few are on subjects that the corpus does cover.
"""

import json
import random
import shutil
import sys
from pathlib import Path

REQUESTS = {"en": "clinc", "zh": "smp"}


def main(data: Path, out: Path) -> None:
    for language, requests in REQUESTS.items():
        folder = shutil.copytree(
            data / "passages" / language, out / language, copy_function=shutil.copyfile, dirs_exist_ok=True
        )
        lines = (data / "routing" / requests / "queries.jsonl").read_bytes().splitlines()
        with (folder / "cases.jsonl").open("a") as cases:
            for line in random.Random(1).sample(lines, 200):
                print(json.dumps({"question": json.loads(line)["text"], "paragraph": None}), file=cases)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
