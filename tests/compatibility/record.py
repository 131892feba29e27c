"""Records a release as fixtures in releases/NAME, where the tests of this folder find them. Never edit a recording.

From the root of a checkout, in its environment, with NAME the release's tag or commit:

    mkdir /tmp/release && git archive NAME | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release/src:deploy/local python -m tests.compatibility.record NAME /tmp/release

It uses the servers in REACH_KAFKA and REACH_REDIS, or else starts its own. It writes:

    surface.json   Python names, commands, routes, messages, settings and metrics
    data/          the data folder of an embedded mesh with authentication
    data.json      that mesh's files and API keys, and what it answered
    cluster.json   every Redis key and Kafka record of four services that were killed with tasks in flight, their
                   files, what they answered, and the interfaces that only a running mesh shows

When a release stores a new kind of state, first make scenario.py leave some behind, and add a test that uses it.
"""

import asyncio
import shutil
import sys
import tempfile
import time
from pathlib import Path

import agent_reach
from tests.compatibility import scenario, snapshot, surface
from tests.compatibility.scenario import Api
from tests.compatibility.shop import CLUSTER_PORT, DATA_FOLDER_PORT, Shop, wait_for
from tests.support.deployment import Deployment
from tests.support.servers import cluster_env


def record_data_folder(folder, target):
    place = snapshot.Place("reach.", folder)
    with Shop.running(DATA_FOLDER_PORT) as shop:
        files = scenario.first_files(folder, shop, scenario.DATA_FOLDER_CONFIG)
        env = scenario.write_files(folder, files) | {"REACH_PREFIX": "reach.", "REACH_DATA": str(folder / "data")}
        keys = scenario.create_keys(folder)
        with Deployment(folder, **env) as mesh, Api(mesh.url, keys["ops"]) as api, Api(mesh.url, keys["desk"]) as desk:
            answers = scenario.fill_catalog(api, shop, approver=desk)
            assert mesh.running("up")[0].stop() == 0
    snapshot.rewrite_data_folder(folder / "data", place.to_recording)
    shutil.copytree(folder / "data", target / "data", ignore=shutil.ignore_patterns(".lock"))
    files["keys.yaml"] = (folder / "keys.yaml").read_text()
    place.save(target / "data.json", {"files": files, "keys": keys, "answers": answers})


def record_cluster(folder, cluster, target):
    with Shop.running(CLUSTER_PORT) as shop:
        files = scenario.first_files(folder, shop, scenario.CLUSTER_CONFIG)
        # With tracing on, records carry a `traceparent` header.
        mesh = Deployment(folder, cluster, **scenario.write_files(folder, files), OTEL_EXPORTER_OTLP_ENDPOINT=shop.url)

        def topics():
            return snapshot.dump_kafka(cluster["REACH_KAFKA"], mesh.prefix)

        with mesh, Api(mesh.url) as api:
            answers = scenario.fill_catalog(api, shop, approver=api)
            asyncio.run(scenario.use_kafka(mesh))
            answers |= scenario.finish_tasks(api, shop)
            interfaces = scenario.live_interfaces(api)
            answers |= scenario.leave_tasks_open(api, shop, mesh)
            # The gateway must have passed the result on, or this write would be one more with only its intent.
            wait_for(lambda: any(each["key"] == "called" for each in topics()[f"{mesh.prefix}results"]["records"]))
        stored = {"redis": snapshot.dump_redis(cluster["REACH_REDIS"], mesh.prefix), "kafka": topics()}
    recording = {"files": files, "answers": answers, "interfaces": interfaces, **stored}
    snapshot.Place(mesh.prefix, folder).save(target / "cluster.json", recording)


def main(name, source):
    if not Path(agent_reach.__file__).is_relative_to(Path(source).resolve()):
        sys.exit(f"agent_reach comes from {agent_reach.__file__}; put {source}/src first in PYTHONPATH.")
    if (final := Path(__file__).with_name("releases") / name).exists():
        sys.exit(f"{final} exists, and a recording is never replaced.")
    with tempfile.TemporaryDirectory() as scratch:
        embedded, clustered, infra, target = (Path(tempfile.mkdtemp(dir=scratch)).resolve() for _ in range(4))
        snapshot.write_json(target / "surface.json", surface.describe())
        record_data_folder(embedded, target)
        with cluster_env(infra) as cluster:
            record_cluster(clustered, cluster, target)
        # Within this minute, the tick that a test expects the trigger to make up for is one that was recorded as run.
        time.sleep(60 - time.time() % 60)
        shutil.copytree(target, final)


if __name__ == "__main__":
    main(*sys.argv[1:])
