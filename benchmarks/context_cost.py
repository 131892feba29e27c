"""What fitting costs as results grow, and how long a large one can hold up the event loop.

    python benchmarks/context_cost.py [--small]

Each cost is also given as a multiple of counting the same result's tokens, which every result needs anyway.
"""

import json
import random
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

from context_cases import CITIES, filler

from agent_reach.adapter.fit import fit
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.output_profile import OutputProfile
from agent_reach.shared.text.tokens import count_tokens

REQUEST = "Which order from Oslo has the highest total, and what does the report say?"


def record(rng: random.Random) -> str:
    order = {"id": f"AB{rng.getrandbits(30)}", "city": rng.choice(CITIES), "total": rng.randrange(10**5) / 100}
    return json.dumps(order | {"buyer": {"name": f"user{rng.getrandbits(20)}", "vip": rng.random() < 0.1}})


def chinese(rng: random.Random) -> str:
    return "".join(rng.choices("的一是在不了有和人这中大为上个国我以要他时来用们生到作地于出就分对成会", k=30)) + "。"


#: A content type, what opens and closes the body, what joins its pieces, and one piece.
SHAPES: dict[str, tuple[str, str, str, Callable[[random.Random], str]]] = {
    "records": ("application/json", "[]", ",", record),
    "map": ("application/json", "{}", ",", lambda rng: f'"k{rng.getrandbits(40)}":{record(rng)}'),
    "numbers": ("application/json", "[]", ",", lambda rng: str(rng.randrange(10**6))),
    "text": ("text/plain", "  ", "\n\n", lambda rng: filler(rng, 5)),
    "Chinese": ("text/plain", "  ", "", chinese),
    "HTML": ("text/html", "  ", "", lambda rng: f"<div class='row'><p>{filler(rng, 2)}</p></div>"),
}


def body_of(shape: str, size: int) -> bytes:
    _, ends, joint, piece = SHAPES[shape]
    rng, pieces, total = random.Random(0), [], 2
    while (total := total + len((made := piece(rng)).encode()) + len(joint)) < size:
        pieces.append(made)
    return (ends[0] + joint.join(pieces) + ends[1]).encode()


def cpu_ms(work: Callable[[], object], repeats: int) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return sorted(times)[repeats // 2] * 1000


def longest_stall_ms(work: Callable[[], object]) -> float:
    """The longest that this thread waits for the interpreter while another does `work`."""
    worker, longest, last = threading.Thread(target=work), 0.0, time.perf_counter()
    worker.start()
    while worker.is_alive():
        time.sleep(0.001)
        now = time.perf_counter()
        longest, last = max(longest, now - last), now
    return longest * 1000


def fitting(body: bytes, content_type: str) -> Callable[[], object]:
    fixed = {"capability": "orders.list", "request": REQUEST, "arguments": {}, "budget_tokens": 600, "more": "m" * 22}
    return partial(fit, body, content_type=content_type, profile=OutputProfile(), **fixed)


def main() -> None:
    small = fitting(record(random.Random(0)).encode(), "application/json")
    print(f"one small record: {cpu_ms(small, 201):.2f} ms\n")
    print(f"{'':8} {'bytes':>11} {'CPU ms':>8} {'ms/MB':>6} {'x count':>7} {'stall ms':>8}")
    for shape, (content_type, *_) in SHAPES.items():
        six_thousand_tokens = 6000 * 50_000 // count_tokens(body_of(shape, 50_000).decode())
        for size in (six_thousand_tokens, limits.MB, limits.RESULT_BYTES)[: 2 if "--small" in sys.argv else 3]:
            body, repeats = body_of(shape, size), 31 if size < limits.MB else 1
            work = fitting(body, content_type)
            cost, counting = cpu_ms(work, repeats), cpu_ms(partial(count_tokens, body.decode()), repeats)
            stall = f"{longest_stall_ms(work):.0f}" if size >= limits.MB else ""
            print(f"{shape:8} {size:11,} {cost:8.1f} {cost * limits.MB / size:6.0f} {cost / counting:7.1f} {stall:>8}")


if __name__ == "__main__":
    main()
