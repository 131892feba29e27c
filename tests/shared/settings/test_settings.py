import os

import pytest

from agent_reach import InvalidInput
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.settings import load_settings


@pytest.fixture(autouse=True)
def no_settings_in_the_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("REACH_")]:
        monkeypatch.delenv(name)


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    (config := tmp_path / "reach.yaml").write_text("port: 1\ndrain_s: 1\ngateway: {connections: 1, keepalive_s: 1}")
    monkeypatch.setenv("REACH_PORT", "2")
    monkeypatch.setenv("REACH_GATEWAY__CONNECTIONS", "2")

    settings = load_settings(config, port=3)

    assert (settings.port, settings.gateway.connections, settings.gateway.keepalive_s) == (3, 2, 1)


def test_paths_in_the_file_are_relative_to_it(tmp_path):
    (config := tmp_path / "reach.yaml").write_text(
        "catalog: [tools.yaml]\ndata: state\nkafka_options: {tls_ca: ca.pem}"
    )

    settings = load_settings(config)

    assert (settings.catalog, settings.data) == ([tmp_path / "tools.yaml"], tmp_path / "state")
    assert settings.kafka_options.tls_ca == tmp_path / "ca.pem"


@pytest.mark.parametrize("line", ["keys:", "keys: ''", "oidc:"])
def test_a_blank_does_not_switch_authentication_off(tmp_path, line):
    (config := tmp_path / "reach.yaml").write_text(f"auth:\n  {line}\n")

    with pytest.raises(InvalidInput, match="blank"):
        load_settings(config)


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"REACH_KAFKA": "127.0.0.1:9092"}, "both REACH_KAFKA and REACH_REDIS"),
        ({"REACH_KAFKA": "broker"}, "host:port"),
        ({"REACH_REDIS": "127.0.0.1:6379"}, "redis://"),
        ({"REACH_PORT": "eighty"}, "port"),
        ({"REACH_CATALOG": "tools.yaml"}, "REACH_CATALOG holds a list"),
        ({"REACH_GATEWAY__CONECTIONS": "5"}, 'did you mean "connections"'),
    ],
)
def test_a_bad_variable_is_named(monkeypatch, variables, said):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    with pytest.raises(InvalidInput, match=said):
        load_settings()


def test_names_that_kafka_or_a_disk_would_confuse_get_topics_of_their_own():
    names = ["a.b", "a_b", "a-b", "A.b", "a--b", "a__b"]

    topics = [Topics("reach.").agent(name).name for name in names]

    assert len({topic.replace("_", ".").lower() for topic in topics}) == len(names)
    assert topics[0] == "reach.agents.a.b"
