"""The wire protocol, as a client in any language sees it. This file imports nothing of Agent-Reach."""

import base64
import json
import uuid

import httpx
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition


class Client:
    def __init__(self, deployment, producer):
        self._deployment = deployment
        self._producer = producer

    async def publish(self, key, value, **options):
        value = value if isinstance(value, bytes | None) else json.dumps(value).encode()
        topic = f"{self._deployment.prefix}tasks"
        return await self._producer.send_and_wait(topic, value, key and key.encode(), **options)

    async def find(self, topic, wanted, *, partitions=(0, 1)):
        """The first record whose key is `wanted`, or whose JSON satisfies it."""
        brokers = self._deployment.cluster["REACH_KAFKA"]
        async with AIOKafkaConsumer(bootstrap_servers=brokers, auto_offset_reset="earliest") as consumer:
            consumer.assign([TopicPartition(self._deployment.prefix + topic, each) for each in partitions])
            async for record in consumer:
                body = json.loads(record.value) if record.value.startswith(b"{") else {}  # other tests leave junk
                if wanted(body) if callable(wanted) else record.key == wanted.encode():
                    return body
        return None


@pytest.fixture
async def kafka(clustered):
    async with AIOKafkaProducer(bootstrap_servers=clustered.cluster["REACH_KAFKA"], max_request_size=5 << 20) as sender:
        yield Client(clustered, sender)


@pytest.fixture
async def echo(clustered, tool):
    capability = tool.capability({"pong": True})
    async with httpx.AsyncClient(base_url=clustered.url, timeout=60) as api:
        (await api.put("/v1/capabilities", json={"capabilities": [capability]})).raise_for_status()
    return capability


@pytest.fixture
def task_id():
    return str(uuid.uuid4())


async def test_a_task_is_answered_on_the_partition_that_it_names(kafka, echo, task_id):
    await kafka.publish(task_id, {"v": 1, "task_id": task_id, "capability": echo["name"], "reply_partition": 1})

    outcome = await kafka.find("outcomes", task_id, partitions=[1])

    assert (outcome["v"], outcome["task_id"], outcome["status"]) == (1, task_id, "ok")
    assert outcome["result"] == {"pong": True}


async def test_the_key_alone_can_give_the_id_and_a_senders_clock_is_ignored(kafka, echo, task_id):
    await kafka.publish(task_id, {"v": 1, "capability": echo["name"]}, timestamp_ms=1000, headers=[("odd", b"\xff")])

    assert (await kafka.find("outcomes", task_id))["status"] == "ok"


async def test_an_unroutable_task_makes_an_outcome_an_event_and_a_dead_letter(kafka, echo, task_id):
    await kafka.publish(task_id, {"v": 1, "text": "compose a symphony for bagpipes"})

    outcome = await kafka.find("outcomes", task_id)
    event = await kafka.find("route-failures", task_id)
    letter = await kafka.find("dead-letters", task_id, partitions=[0])

    assert (outcome["status"], event["code"], letter["reason"]) == ("no_route", "no_match", "no_match")
    assert outcome["candidates"] and event["candidates"] == outcome["candidates"]
    assert event["text"] == letter["task"]["text"] == "compose a symphony for bagpipes"


@pytest.mark.parametrize("junk", [b"\xff\xfe not json", b'{"v": 2, "text": "x"}', b"[1]", b"", b'{"v":1,"ref":"x"}'])
async def test_an_undecodable_record_is_kept_and_the_next_one_is_served(kafka, echo, task_id, junk):
    sent = await kafka.publish(None, junk, partition=0)
    await kafka.publish(task_id, {"v": 1, "capability": echo["name"]}, partition=0)

    origin = {"topic": sent.topic, "partition": 0, "offset": sent.offset}
    letter = await kafka.find("dead-letters", lambda body: body.get("origin") == origin, partitions=[0])

    assert (base64.b64decode(letter["original"]), letter["reason"]) == (junk, "undecodable")
    assert letter["message"]
    assert (await kafka.find("outcomes", task_id))["status"] == "ok"


@pytest.mark.parametrize(
    ("task", "code"),
    [
        ({"txet": "hello"}, "invalid_task"),
        ({"text": "x" * 1_500_000}, "too_large"),
        ({"text": "x" * 4_000_000}, "too_large"),
    ],
    ids=["misspelt", "large", "as large as a record"],
)
async def test_the_sender_of_a_bad_task_is_told(kafka, task_id, task, code):
    await kafka.publish(task_id, {"v": 1, **task})

    outcome = await kafka.find("outcomes", task_id)
    letter = await kafka.find("dead-letters", task_id, partitions=[0])

    assert (outcome["status"], outcome["error"]["code"]) == ("failed", code)
    assert letter["original_bytes"] == len(json.dumps({"v": 1, **task}))


async def test_an_id_that_is_used_again_for_something_else_leaves_the_first_outcome_alone(kafka, tool, echo, task_id):
    await kafka.publish(task_id, {"v": 1, "capability": echo["name"]})
    await kafka.find("outcomes", task_id)

    await kafka.publish(task_id, {"v": 1, "capability": echo["name"], "arguments": {"other": 1}})

    assert (await kafka.find("dead-letters", task_id, partitions=[0]))["reason"] == "conflict"
    assert len(tool.requests(echo)) == 1


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
async def test_a_task_is_served_as_other_languages_send_it(clustered, echo, task_id, codec):
    task = {"v": 1, "task_id": f"_{task_id}", "capability": echo["name"], "tags": None, "budget_tokens": None}
    async with AIOKafkaProducer(bootstrap_servers=clustered.cluster["REACH_KAFKA"], compression_type=codec) as sender:
        kafka = Client(clustered, sender)
        await kafka.publish(task["task_id"], task | {"text": "padding that compresses " * 50})

    assert (await kafka.find("outcomes", task["task_id"]))["status"] == "ok"
