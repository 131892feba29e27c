"""Copies what a mesh has stored in Redis, Kafka or a data folder, and puts it back in another place and time."""

import asyncio
import contextlib
import json
import re
import sqlite3
import time
from pathlib import Path

import redis
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.compatibility.shop import LARGE
from tests.compatibility.surface import in_thread

RELEASES = sorted(Path(__file__).with_name("releases").glob("*"))
#: How long before a test the recorded mesh seems to have stopped. Its replicas' leases have lapsed by then.
DOWNTIME_S = 60

#: A number that may be a time since 1970: in milliseconds, in seconds, or in the tens of seconds of activity keys.
_TIME = re.compile(r"(?<![\w.])(\d{13}|\d{10}|(?<=flows:)\d{9})(\.\d+)?(?![\w-])")
_ORIGIN = r"\"origin\":{\"topic\":\""  # in a record's value, which is JSON within JSON
_FROM_TOPIC = 1  # a setting's source, where it is not the broker's default


class Place:
    """What differs between two runs: the prefix, the folder of the files, and the time."""

    def __init__(self, prefix, folder):
        self._values = {"$PREFIX": prefix.rstrip("."), "$FOLDER": str(folder), "$LARGE": LARGE}

    def save(self, path, recording):
        write_json(path, json.loads(self.to_recording(json.dumps({"recorded_at": int(time.time()), **recording}))))

    def to_recording(self, text):
        for placeholder, value in self._values.items():
            text = text.replace(value, placeholder)
        # The key of a dead letter's replay is a digest of the letter's time and origin, which therefore have to stay.
        text = text.replace(_ORIGIN + "$PREFIX", _ORIGIN + self._values["$PREFIX"])
        return re.sub(r'(\\?"host\\?":\\?")[^"\\]*', r"\1localhost", text)

    def load(self, path):
        """The recording, as if it had been made here a moment ago. It sets the shift that `from_recording` applies."""
        text = path.read_text(encoding="utf-8")
        recording = json.loads(text)
        self._recorded_at = recording["recorded_at"]
        self.shift_s = int((time.time() - DOWNTIME_S - self._recorded_at) // 10 * 10)
        self._fixed_times = {repr(letter["at"]) for letter in recording["answers"]["/v1/dead-letters"]["letters"]}
        return json.loads(self.from_recording(text))

    def from_recording(self, text):
        text = _TIME.sub(self._shifted, text)
        for placeholder, value in self._values.items():
            text = text.replace(placeholder, value)
        return text

    def _shifted(self, found):
        whole, fraction = found.groups("")
        per_s = 10.0 ** (len(whole) - 10)
        if found[0] in self._fixed_times or abs(int(whole) / per_s - self._recorded_at) > 40 * 24 * 3600:
            return found[0]
        return f"{int(whole) + round(self.shift_s * per_s)}{fraction}"


def write_json(path, value):
    path.write_text(_lines(value) + "\n", encoding="utf-8")


def _lines(value, indent=""):
    """JSON in which whatever is short takes one line."""
    flat, inner = json.dumps(value, ensure_ascii=False), indent + " "
    if len(flat) < 200 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _lines(each, inner) for each in value) + f"\n{indent}]"
    members = (f"{inner}{json.dumps(key)}: {_lines(each, inner)}" for key, each in value.items())
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def dump_redis(url, prefix):
    """Each key with its type, its value and the milliseconds that it has left, which is -1 for ever."""
    with redis.Redis.from_url(url, decode_responses=True) as client:
        read = {
            "string": client.get,
            "hash": client.hgetall,
            "list": lambda key: client.lrange(key, 0, -1),
            "set": lambda key: sorted(client.smembers(key)),
            "zset": lambda key: dict(client.zrange(key, 0, -1, withscores=True)),
            "none": lambda key: None,
        }
        dumped = {}
        for key in sorted(client.scan_iter(f"{prefix}*", 10_000)):
            kind, left_ms = client.type(key), client.pttl(key)
            if value := read[kind](key):  # unless it has just expired
                dumped[key] = {"type": kind, "left_ms": left_ms, "value": value}
        return dumped


def restore_redis(url, dumped):
    with redis.Redis.from_url(url) as client, client.pipeline() as batch:
        write = {
            "string": batch.set,
            "hash": lambda key, value: batch.hset(key, mapping=value),
            "list": lambda key, value: batch.rpush(key, *value),
            "set": lambda key, value: batch.sadd(key, *value),
            "zset": batch.zadd,
        }
        for key, stored in dumped.items():
            write[stored["type"]](key, stored["value"])
            if stored["left_ms"] != -1:
                batch.pexpire(key, stored["left_ms"] - DOWNTIME_S * 1000)  # deletes what would have expired
        batch.execute()


def dump_kafka(brokers, prefix):
    """Each topic, which must have one partition, with its settings, its records and its groups' offsets."""
    return in_thread(asyncio.run, _dump_kafka(brokers, prefix))


def restore_kafka(brokers, dumped):
    in_thread(asyncio.run, _restore_kafka(brokers, dumped))


def groups_with_members(brokers, groups):
    async def ask():
        async with _admin(brokers) as admin:
            responses = [each for group in groups for each in await admin.describe_consumer_groups([group])]
        return {each["group"] for response in responses for each in response.to_object()["groups"] if each["members"]}

    return in_thread(asyncio.run, ask())


@contextlib.asynccontextmanager
async def _admin(brokers):
    async with contextlib.aclosing(_Admin(bootstrap_servers=brokers)) as admin:
        await admin.start()
        yield admin


class _Admin(AIOKafkaAdminClient):
    aclose = AIOKafkaAdminClient.close


async def _dump_kafka(brokers, prefix):
    async with _admin(brokers) as admin, AIOKafkaConsumer(bootstrap_servers=brokers, fetch_max_wait_ms=20) as consumer:
        names = sorted(name for name in await admin.list_topics() if name.startswith(prefix))
        topics = {name: {"config": {}, "groups": {}, "records": []} for name in names}
        for response in await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, n) for n in names]):
            for *_, name, entries in response.resources:
                topics[name]["config"] = {each[0]: each[1] for each in entries if each[3] == _FROM_TOPIC}
        for group, *_ in await admin.list_consumer_groups():
            if group.startswith(prefix):
                for partition, committed in (await admin.list_consumer_group_offsets(group)).items():
                    topics[partition.topic]["groups"][group] = committed.offset
        consumer.assign(partitions := [TopicPartition(name, 0) for name in names])
        await consumer.seek_to_beginning()
        for _ in range(sum((await consumer.end_offsets(partitions)).values())):
            record = await asyncio.wait_for(consumer.getone(), 30)
            texts = {"key": record.key.decode(), "value": record.value and record.value.decode()}
            headers = {name: value.decode() for name, value in record.headers}
            topics[record.topic]["records"].append({"at_ms": record.timestamp, "headers": headers, **texts})
        return topics


async def _restore_kafka(brokers, topics):
    async with _admin(brokers) as admin:
        await admin.create_topics([NewTopic(name, 1, 1, topic_configs=each["config"]) for name, each in topics.items()])

    def send(topic, at_ms, headers, key, value):
        encoded = [(name, text.encode()) for name, text in headers.items()]
        return producer.send(topic, value and value.encode(), key.encode(), 0, at_ms, encoded)

    async def restore(name, topic):
        await asyncio.gather(*[await send(name, **record) for record in topic["records"]])
        for group, offset in topic["groups"].items():
            async with AIOKafkaConsumer(bootstrap_servers=brokers, group_id=group, enable_auto_commit=False) as member:
                member.assign([TopicPartition(name, 0)])
                await member.commit({TopicPartition(name, 0): offset})

    async with AIOKafkaProducer(bootstrap_servers=brokers, enable_idempotence=True) as producer:
        await asyncio.gather(*(restore(name, topic) for name, topic in topics.items()))


def rewrite_data_folder(data, rewrite, shift_s=0):
    """Pass the text of each record through `rewrite`, and leave no trace of what it replaced."""
    with contextlib.closing(sqlite3.connect(data / "mesh.sqlite", isolation_level=None)) as database:
        database.create_function("rewrite", 1, lambda value: value and rewrite(value.decode()).encode())
        database.execute("UPDATE records SET value = rewrite(value), appended_at = appended_at + ?", [shift_s])
        database.execute("VACUUM")
