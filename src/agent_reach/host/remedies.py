"""What an operator can do about a store that is full or behind. `/readyz` and `reach doctor` say the same."""

REDIS_FULL = "Raise maxmemory with CONFIG SET and in redis.conf. Delete no keys. A lower retention_s helps later."
DISK_FULL = "Free some space on that disk, or enlarge it. Delete nothing in the data folder."
REDIS_BEHIND = (
    "The services refill it by themselves. If this lasts, check that they run and may read the topic `writes`, "
    "and that routers may read `calls` and `outcomes`."
)
