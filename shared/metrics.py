"""Every Prometheus metric that we export."""

from prometheus_client import Counter, Gauge, Histogram

OUTCOMES = Counter("reach_outcomes", "Tasks that this process settled.", ["status"])
TASK_SECONDS = Histogram("reach_task_seconds", "From a task's admission to its outcome.")
LATENESS_SECONDS = Histogram("reach_deadline_lateness_seconds", "From a missed deadline to its outcome.")
DEAD_LETTERS = Counter("reach_dead_letters", "Records that this process sent to dead letters.", ["reason"])
IN_FLIGHT = Gauge("reach_in_flight", "Records that this process is working on.", ["group"])
