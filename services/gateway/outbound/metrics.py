"""Every Prometheus metric of outgoing calls."""

from prometheus_client import Counter, Gauge, Histogram

_BUCKETS_S = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)

ATTEMPTS = Counter("reach_call_attempts", "Attempts to call a tool, by how they ended.", ["capability", "result"])
ATTEMPT_SECONDS = Histogram(
    "reach_call_attempt_seconds", "What a tool took, without any wait for a permit.", ["capability"], buckets=_BUCKETS_S
)
WAIT_SECONDS = Histogram(
    "reach_call_wait_seconds", "What a call waited for its permit.", ["reason"], buckets=_BUCKETS_S
)
WAITING = Gauge("reach_calls_waiting", "Calls that wait for a permit in this process.", ["capability"])
REJECTED = Counter("reach_calls_turned_away", "Calls that got no permit.", ["capability", "reason"])
RETRIES = Counter("reach_call_retries", "Retries made, or denied by the budget.", ["capability", "result"])
BREAKER_CHANGES = Counter("reach_breaker_changes", "Breakers that this process moved.", ["capability", "change"])
BREAKER_OPEN = Gauge("reach_breaker_open", "1 while a breaker is open, as this process last saw it.", ["capability"])
SUBSTITUTES = Counter("reach_call_stand_ins", "Results from a fallback, or stale.", ["capability", "source"])
TOKEN_REQUESTS = Counter("reach_oauth_token_requests", "Requests for an OAuth2 token.", ["result"])
PROBES = Counter("reach_probes", "Health probes, by what they showed.", ["result"])
UNHEALTHY = Gauge(
    "reach_capability_unhealthy", "1 while a capability is unhealthy, and absent otherwise.", ["capability"]
)
