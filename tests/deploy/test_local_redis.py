"""The ways in which `deploy/local/infra` runs Redis."""

import shutil

import pytest
from local_redis import LocalRedis
from local_redis_access import CLUSTER_RULE, MESH_RULE, SENTINEL_RULE
from local_server import InfraError

from agent_reach import Unavailable
from tests.support import ROOT
from tests.support.servers import own_redis
from tests.support.stores import open_store

pytestmark = pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "primaries"), [("sentinel", 1), ("cluster", 3)])
def test_a_used_folder_keeps_its_data_and_its_address(tmp_path, mode, primaries):
    seen = []
    for _ in range(2):
        redis = LocalRedis(tmp_path, mode)
        try:
            redis.start()
            assert len(redis.primaries()) == primaries
            seen.append((redis.url, redis.primaries()[0].cli("-c", "INCR", "starts")))
        finally:
            redis.stop()

    assert redis.url.startswith(f"redis+{mode}://127.0.0.1:")
    assert seen == [(redis.url, "1"), (redis.url, "2")]


def test_a_folder_is_not_reused_for_another_layout(tmp_path):
    LocalRedis(tmp_path, "sentinel")

    with pytest.raises(InfraError, match="holds Redis as sentinel with 1 replicas"):
        LocalRedis(tmp_path, "cluster")


def test_the_manual_gives_the_acl_that_the_tests_run_under():
    page = (ROOT / "docs/how-to/run-redis.md").read_text("utf-8").replace("\\|", "|")

    assert f"\n{MESH_RULE.format(prefix='reach.')}\n```" in page
    assert f"`{CLUSTER_RULE}`" in page and f"`{SENTINEL_RULE}`" in page


async def test_one_server_can_have_tls_and_a_user_that_is_kept_to_its_prefix(tmp_path):
    with own_redis(tmp_path, "single") as redis:
        async with open_store(redis.url) as store:
            await store.put(store.prefix + "key", "value", kept_s=60)

            assert await store.get(store.prefix + "key") == b"value" and redis.url.startswith("rediss://reach:")
            with pytest.raises(Unavailable, match="permissions"):
                await store.get("another.key")
