"""Rate limits, concurrency caps, circuit breakers, quotas, retries and fallbacks."""
