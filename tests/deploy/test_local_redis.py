"""The ways in which `deploy/local/infra` runs Redis."""

import shutil

import pytest
from local_redis import LocalRedis
from local_server import InfraError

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
