"""How much of its room a store has used."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from agent_reach.shared.contracts.errors import Unavailable

if TYPE_CHECKING:
    from agent_reach.shared.state.redis import RedisStore


@dataclass(frozen=True)
class Usage:
    place: str  # a Redis primary's address, or a data folder
    used_bytes: int
    limit_bytes: int  # 0 for a Redis with no `maxmemory`

    @property
    def ratio(self) -> float:
        return self.used_bytes / self.limit_bytes if self.limit_bytes else 0


async def of_redis(store: "RedisStore") -> Usage | None:
    """That of the fullest primary. None if Redis does not say."""
    usages = [
        # Redis leaves the buffers for its replicas and its append-only file out of what it compares with `maxmemory`.
        Usage(address, int(info["used_memory"]) - int(info.get("mem_not_counted_for_evict", 0)), int(info["maxmemory"]))
        for address, info in (await store.info("memory") or {}).items()
        if {"used_memory", "maxmemory"} <= info.keys()
    ]
    return max(usages, key=lambda each: each.ratio, default=None)


def of_disk(folder: Path) -> Usage:
    """That of the disk which holds `folder`, whoever has filled it."""
    try:
        disk = shutil.disk_usage(folder)
    except OSError as error:
        raise Unavailable(f"The data folder {folder} cannot be used: {error.strerror}.") from error
    return Usage(str(folder), disk.used, disk.used + disk.free)
