"""Today's `reach up` opens the data folder, key file and catalog file that a release left, and carries on."""

import shutil
from dataclasses import dataclass

import pytest
import yaml

from tests.compatibility import scenario, snapshot
from tests.compatibility.comparing import holds
from tests.compatibility.scenario import Api
from tests.compatibility.shop import DATA_FOLDER_PORT, ORDER, POLICY, Shop, imports
from tests.support.deployment import Deployment

ENDPOINT_TYPES = {"http", "graphql", "soap", "mcp", "a2a", "sql", "command", "kafka", "knowledge", "provider"}


@dataclass
class Upgraded:
    api: Api
    shop: Shop
    recording: dict

    @property
    def answers(self):
        return self.recording["answers"]


@pytest.fixture(scope="module", params=snapshot.RELEASES, ids=lambda path: path.name)
def mesh(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgraded").resolve()
    place = snapshot.Place("reach.", folder)
    recording = place.load(request.param / "data.json")
    data = shutil.copytree(request.param / "data", folder / "data")
    snapshot.rewrite_data_folder(data, place.from_recording, place.shift_s)
    env = scenario.write_files(folder, recording["files"]) | {"REACH_PREFIX": "reach.", "REACH_DATA": str(data)}
    with (
        Shop.running(DATA_FOLDER_PORT) as shop,
        Deployment(folder, **env) as deployment,
        Api(deployment.url, recording["keys"]["ops"]) as api,
    ):
        yield Upgraded(api, shop, recording)


def test_the_recording_has_every_type_of_endpoint(mesh):
    assert {each["endpoint"]["type"] for each in mesh.answers["/v1/catalog"]["capabilities"]} >= ENDPOINT_TYPES


@pytest.mark.parametrize("path", ["/v1/catalog", "/v1/feedback", "/v1/knowledge/handbook"])
def test_it_shows_what_the_release_showed(mesh, path):
    assert holds(mesh.api.read(path), mesh.answers[path])


def test_each_capability_keeps_its_source_its_edits_and_whether_it_is_disabled(mesh):
    then = mesh.answers["/v1/capabilities"]["capabilities"]
    stored = [{field: value for field, value in each.items() if field != "health"} for each in then]
    assert holds(mesh.api.read("/v1/capabilities")["capabilities"], stored)


@pytest.mark.parametrize(("path", "field"), [("/v1/audit", "events"), ("/v1/dead-letters", "letters")])
def test_its_history_ends_with_the_recorded_one(mesh, path, field):
    then = mesh.answers[path][field]
    assert holds(mesh.api.read(path)[field][-len(then) :], then)


@pytest.mark.parametrize(
    ("task", "result"),
    [
        ({"text": "where is order AB123456?"}, ORDER),
        ({"capability": "pets.vets"}, ORDER),
        ({"capability": "books.count"}, {"rows": [{"n": 1}]}),
        ({"capability": "knowledge.handbook", "arguments": {"query": "when is a refund paid"}}, [{"text": POLICY}]),
    ],
)
def test_stored_capabilities_answer(mesh, task, result):
    assert holds(mesh.api.run(**task)["result"], result)


def test_feedback_still_steers_routing(mesh):
    ranking = mesh.api.send_json("POST", "/v1/search", {"text": mesh.answers["feedback"]["text"]})
    assert (ranking["decision"], ranking["candidates"][0]["name"]) == ("route", "pets.list")


def test_a_stored_source_is_imported_again_without_undoing_an_edit(mesh):
    report = mesh.api.send_json("POST", "/v1/imports", imports(mesh.shop.url)[0])

    assert (report["added"], report["changed"], report["removed"]) == ([], {}, [])
    edited = mesh.api.read("/v1/capabilities/pets.vets")
    assert (edited["summary"], edited["owner"]) == ("Find an animal doctor", "shelter")


def test_a_replayed_write_is_not_replayed_again(mesh):
    refused = mesh.api.post("/v1/dead-letters/0/replay")
    assert (refused.status_code, mesh.shop.requests["/mail"]) == (409, 0)
    assert mesh.answers["replay"]["task_id"] in refused.text


def test_a_stored_key_keeps_its_role(mesh):
    with Api(mesh.api.base_url, mesh.recording["keys"]["desk"]) as desk, Api(mesh.api.base_url) as nobody:
        names = [each["name"] for each in desk.read("/v1/capabilities")["capabilities"]]
        assert (names, nobody.get("/v1/capabilities").status_code) == (["orders.get", "orders.refund"], 401)


def test_a_key_gives_the_same_hash_and_public_key(mesh, tmp_path):
    """The public key is what checks a client's signatures on Kafka."""
    (tmp_path / "reach.json").write_text(mesh.recording["files"]["reach.json"])
    assert scenario.create_keys(tmp_path) == mesh.recording["keys"]

    then = [each for each in yaml.safe_load(mesh.recording["files"]["keys.yaml"])["keys"] if each.pop("created")]
    assert holds(yaml.safe_load((tmp_path / "keys.yaml").read_text())["keys"], then)
