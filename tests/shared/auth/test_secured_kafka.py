"""The mesh on a broker with TLS, SASL and its authorizer on, holding only the ACLs that `reach acls` lists."""

import asyncio
import contextlib
import json
import ssl

import httpx
import pytest
import trustme
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import TopicAuthorizationFailedError
from aiokafka.protocol.admin import CreateAclsRequest
from cryptography.hazmat.primitives import serialization

from agent_reach import Forbidden, Mesh, NotFound, Registry, TaskContext, Unavailable
from agent_reach.cli.operate import access
from agent_reach.shared.auth.keys import ApiKey
from tests.support import eventually, unique
from tests.support.deployment import SERVICES, Deployment
from tests.support.servers import own_infra

pytestmark = pytest.mark.slow

USERS = ["admin", "root", "ann", "bob", "vic", *(f"reach-{service}" for service in SERVICES)]


class Site:
    def __init__(self, folder, secured):
        self.secured = secured
        authority = trustme.CA()
        self.ca, self.certificate = folder / "ca.pem", folder / "broker.pem"
        authority.cert_pem.write_to_path(self.ca)
        issued = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
        self.certificate.write_bytes(_pkcs8(issued.private_key_pem.bytes()) + issued.cert_chain_pems[0].bytes())

    @property
    def broker_properties(self):
        passwords = " ".join(f'user_{user}="pw-{user}"' for user in USERS)
        module = "org.apache.kafka.common.security.plain.PlainLoginModule"
        login = f'{module} required username="admin" password="pw-admin" {passwords};'
        return {
            "listener.security.protocol.map": "PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "sasl.mechanism.inter.broker.protocol": "PLAIN",
            "listener.name.plaintext.plain.sasl.jaas.config": login,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.certificate,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:admin;User:ANONYMOUS",  # the second is the controller's own listener
        }

    def env(self, user, password=None):
        sasl = {"MECHANISM": "PLAIN", "USERNAME": user, "PASSWORD": password or f"pw-{user}"}
        return {"REACH_KAFKA_OPTIONS__TLS_CA": str(self.ca)} | {
            f"REACH_KAFKA_OPTIONS__SASL__{k}": v for k, v in sasl.items()
        }

    def client(self, user):
        return {
            "bootstrap_servers": self.deployment.cluster["REACH_KAFKA"],
            "security_protocol": "SASL_SSL",
            "ssl_context": ssl.create_default_context(cafile=self.ca),
            "sasl_plain_username": user,
            "sasl_plain_password": f"pw-{user}",
        }

    @contextlib.asynccontextmanager
    async def mesh(self, user, **env):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.env(user, **env).items():
                patch.setenv(name, value)
            key = self.secured.keys[user]
            async with Mesh.connect(self.deployment.kafka_url, prefix=self.deployment.prefix, api_key=key) as mesh:
                yield mesh

    async def grant_listed_acls(self):
        listed = json.loads(
            self.secured.run(
                access.acls, "--json", "--provider", "vic=vendor.agent", env={"REACH_PREFIX": self.deployment.prefix}
            )
        )
        operations, resources = {"Read": 3, "Write": 4, "Create": 5, "Describe": 8}, {"topic": 2, "group": 3}
        async with contextlib.AsyncExitStack() as stack:
            await (admin := AIOKafkaAdminClient(**self.client("admin"))).start()
            stack.push_async_callback(admin.close)
            for acl in listed:
                fields = (f"User:{acl['user']}", "*", operations[acl["operation"]], 3)
                request = CreateAclsRequest(
                    resources[acl["resource"]], acl["name"], 4 if acl["prefixed"] else 3, *fields
                )
                assert (await admin._send_request(request)).creation_responses[0][0] == 0


def _pkcs8(pem):
    s = serialization
    return s.load_pem_private_key(pem, None).private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())


@pytest.fixture(scope="module")
async def site(tmp_path_factory, secure):
    folder = tmp_path_factory.mktemp("secured-kafka")
    site = Site(folder, secure(folder))
    with own_infra(folder / "infra", properties=site.broker_properties) as infra, contextlib.ExitStack() as stack:
        site.deployment = deployment = Deployment(folder, infra.env, REACH_CONFIG=str(site.secured.config))
        stack.push(deployment)
        await site.grant_listed_acls()
        for service in SERVICES:
            deployment.env |= site.env(f"reach-{service}")
            deployment.spawn(service)
        for process in deployment.everything:
            process.wait_ready()
        yield site


@pytest.fixture
async def orders(site, tool):
    async with Mesh.connect(site.deployment.url, api_key=site.secured.keys["root"]) as mesh:
        await mesh.register(capability := tool.capability({"n": 1}, name=unique("orders."), method="POST"))
        yield capability


async def test_a_signed_caller_is_served_within_its_grants(site, tool, orders):
    async with site.mesh("vic") as vic, site.mesh("ann") as ann, site.mesh("bob") as bob:
        await vic.register(vendors := tool.capability(1, name="vendor.stock"))
        outcome = await ann.call(orders["name"])

        assert (outcome.status, (await vic.call(vendors["name"])).status) == ("ok", "ok")
        assert (await ann.call(vendors["name"])).error.code == "forbidden"
        assert (await ann.call("orders.nothing")).status == "no_route"
        assert "vendor.stock" not in [each.name for each in (await ann.search("vendor stock")).candidates]
        assert await ann.attach(outcome.task_id).outcome() == outcome
        with pytest.raises(NotFound, match="no task"):
            await bob.attach(outcome.task_id).outcome()
        with pytest.raises(Forbidden):
            await vic.register(orders)


async def test_the_router_may_read_the_documents(site):
    headers = {"Authorization": f"Bearer {site.secured.keys['root']}"}
    async with httpx.AsyncClient(base_url=site.deployment.url, headers=headers, timeout=60) as api:
        await api.put("/v1/knowledge/boats", json={"documents": [{"id": "a", "text": "A kayak is rented by the day."}]})
        outcome = (await api.post("/v1/tasks", json={"text": "can I rent a kayak?", "timeout_s": 50})).json()
        steps = (await api.get(f"/v1/tasks/{outcome['task_id']}/trace")).json()["steps"]
    assert "documents" in [each.get("tier") for each in steps]


async def test_a_signed_provider_lends_its_caller_no_rights(site, tool):
    registry = Registry()

    @registry.register(name="vendor.agent", summary="Test fixture", tags=["public"])
    async def agent(task: TaskContext):
        return {"child": (await task.mesh.call("vendor.costs")).status}

    async with site.mesh("vic") as vic, site.mesh("ann") as ann, site.mesh("root") as root, vic.serving(registry):
        await vic.register(costs := tool.capability(1, name="vendor.costs"))

        assert (await ann.call("vendor.agent", timeout_s=60)).result == {"child": "denied"}
        assert (await root.call("vendor.agent", timeout_s=60)).result == {"child": "ok"}
        assert len(tool.requests(costs)) == 1
    async with Mesh.connect(site.deployment.url, api_key=site.secured.keys["val"]) as val:
        with pytest.raises(Forbidden):
            await val.serving(registry).__aenter__()


async def test_a_subscription_is_of_no_use_to_another_principal(site):
    async with httpx.AsyncClient(base_url=f"{site.deployment.url}/v1/providers", timeout=60) as api:

        async def post(user, route, **body):
            return await api.post(route, json=body, headers={"authorization": f"Bearer {site.secured.keys[user]}"})

        subscribed = await post("vic", "heartbeat?subscription=new", provider="p", capabilities=["vendor.other"])
        theirs = subscribed.json()["subscription"]

        for user, renewed, status in [("vic", theirs, 200), ("val", None, 404)]:
            beat = await post(user, f"heartbeat?subscription={theirs}", provider="p", capabilities=[])
            waited = await post(user, "wait", subscription=theirs)
            assert (beat.json()["subscription"], waited.status_code) == (renewed, status)


async def test_a_record_that_does_not_prove_its_sender_runs_nothing(site, tool, orders):
    prefix, ann = site.deployment.prefix, ApiKey(site.secured.keys["ann"])
    ids = [unique("forged") for _ in range(5)]
    bodies = [json.dumps({"task_id": each, "capability": orders["name"]}).encode() for each in ids]
    head, _, signature = ann.sign(f"{prefix}tasks", b"{}").split(b".")
    forgeries = [
        bodies[0],
        bodies[1].replace(b"}", b', "admitted": true}'),
        ApiKey.generate("ann").sign(f"{prefix}tasks", bodies[2]),
        ann.sign(f"{prefix}queries", bodies[3]),
        b".".join([head, ann.sign(f"{prefix}tasks", bodies[4]).split(b".")[1], signature]),
    ]
    claim = {"id": "r", "caller": {"name": "local"}, "remove": [orders["name"]]}
    async with AIOKafkaProducer(**site.client("vic")) as producer:
        await producer.send_and_wait(f"{prefix}registrations", json.dumps(claim).encode(), b"forged-registration")
        for task_id, value in zip(ids, forgeries, strict=True):
            await producer.send_and_wait(f"{prefix}tasks", value, task_id.encode())

    headers = {"authorization": f"Bearer {site.secured.keys['root']}"}
    async with httpx.AsyncClient(base_url=site.deployment.url, headers=headers, timeout=60) as root:

        async def all_set_aside():
            listed = (await root.get("/v1/dead-letters")).text
            return all(each in listed for each in [*ids, "forged-registration"])

        async def is_audited():
            return "unauthenticated" in (await root.get("/v1/audit")).text

        await eventually(all_set_aside)
        await eventually(is_audited)
        assert (await root.get(f"/v1/capabilities/{orders['name']}")).status_code == 200
    assert tool.requests(orders) == []


async def test_the_broker_keeps_a_caller_from_internal_topics_and_others_outcomes(site):
    prefix = site.deployment.prefix
    async with AIOKafkaProducer(**site.client("ann")) as producer:
        for topic in ("calls", "catalog", "results", "outcomes.ann"):
            with pytest.raises(TopicAuthorizationFailedError):
                await producer.send_and_wait(prefix + topic, b"{}")
    for topic in ("tasks", "outcomes", "outcomes.bob", "answers", "answers.vic", "catalog"):
        async with AIOKafkaConsumer(**site.client("ann"), auto_offset_reset="earliest") as consumer:
            with pytest.raises(TopicAuthorizationFailedError):
                consumer.assign([TopicPartition(prefix + topic, 0)])
                await consumer._client._wait_on_metadata(prefix + topic)
                await asyncio.wait_for(consumer.getone(), 30)


async def test_the_registry_may_see_every_groups_lag(site):
    async def reported():
        async with httpx.AsyncClient() as web:
            text = (await web.get(f"{site.deployment.running('registry')[0].url}/metrics")).text
        return f'reach_group_lag{{group="{site.deployment.prefix}router.tasks"}}' in text

    await eventually(reported, timeout_s=90)


async def test_a_wrong_password_is_a_clear_error(site):
    with pytest.raises(Unavailable, match="credentials"):
        await site.mesh("ann", password="wrong").__aenter__()
