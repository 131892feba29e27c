"""Real Kafka and Redis for a test run: those that the environment names, else containers, else local processes."""

import contextlib
import os
import shutil
import subprocess

import pytest
from local_infra import Infra, missing_programs
from local_redis import LocalRedis

KAFKA_IMAGE = "confluentinc/cp-kafka:8.1.0"  # Apache Kafka 4.1
REDIS_IMAGE = "redis:7.4"


@contextlib.contextmanager
def cluster_env(folder):
    """Yields REACH_KAFKA and REACH_REDIS."""
    if os.environ.get("REACH_KAFKA") and os.environ.get("REACH_REDIS"):
        yield {name: os.environ[name] for name in ("REACH_KAFKA", "REACH_REDIS")}
    elif _docker_runs():
        with _containers() as env:
            yield env
    else:
        with own_infra(folder) as infra:
            yield infra.env


@contextlib.contextmanager
def own_infra(folder, **options):
    """Servers that a test may stop and start, because nobody else uses them."""
    if missing := missing_programs():
        pytest.skip(f"tests on real Kafka and Redis need {' and '.join(missing)}")
    infra = Infra(folder, **options)
    try:
        infra.start()
        yield infra
    finally:
        for server in infra.servers:
            server.stop()


@contextlib.contextmanager
def own_redis(folder, mode, **options):
    """With TLS, and the least ACL for the prefixes that tests use."""
    if not (shutil.which("redis-server") and shutil.which("openssl")):
        pytest.skip("needs redis-server and openssl")
    redis = LocalRedis(folder, mode, **{"tls": True, "acl_prefix": "t", **options})
    try:
        redis.start()
        yield redis
    finally:
        for server in redis.servers:
            server.stop()


def _docker_runs():
    return shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextlib.contextmanager
def _containers():
    from testcontainers.community.kafka import KafkaContainer
    from testcontainers.community.redis import RedisContainer

    kafka = KafkaContainer(KAFKA_IMAGE).with_kraft()
    kafka.with_env("KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS", "1000").with_env("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "false")
    redis = RedisContainer(REDIS_IMAGE).with_command("redis-server --appendonly yes --appendfsync always")
    with kafka, redis:
        yield {
            "REACH_KAFKA": kafka.get_bootstrap_server(),
            "REACH_REDIS": f"redis://{redis.get_container_host_ip()}:{redis.get_exposed_port(6379)}/0",
        }
