"""The provider's function as a Celery task. Run with `TASKS AT_ONCE CLIENTS`, it prints the tasks a second."""

import os
import sys
import time
import uuid
from collections import deque
from multiprocessing import Pool

from celery import Celery

app = Celery("celery_orders", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=100)


@app.task(name="get_order")
def get_order(order_id: str) -> dict[str, str]:
    return {"order_id": order_id, "status": "shipped", "carrier": "DHL"}


def flat_out(tasks: int, at_once: int) -> None:
    waiting = deque()
    for number in range(tasks + at_once):
        if number >= at_once:
            order_id, result = waiting.popleft()
            assert result.get(timeout=90)["order_id"] == order_id
        if number < tasks:
            waiting.append((order_id := uuid.uuid4().hex, get_order.delay(order_id)))


if __name__ == "__main__":
    tasks, at_once, clients = map(int, sys.argv[1:])
    with Pool(clients) as pool:
        pool.starmap(flat_out, [(100, 100)] * clients, chunksize=1)  # connects
        began = time.perf_counter()
        pool.starmap(flat_out, [(tasks // clients, at_once // clients)] * clients, chunksize=1)
        print(tasks / (time.perf_counter() - began))
