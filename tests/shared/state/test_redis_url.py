"""What the setting `redis` accepts."""

import traceback

import pytest

from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.settings import read_settings
from agent_reach.shared.settings.redis_url import parse_redis_url
from agent_reach.shared.state.redis import RedisStore


def test_sentinels_share_the_tls_options_and_have_a_login_of_their_own():
    url = parse_redis_url(
        "rediss+sentinel://app:p%40ss%2F,+:@a,[::1]:26380/my%20service/2"
        "?sentinel_username=watch&sentinel_password=a+b%26c&ssl_ca_certs=/ca.pem&ssl_check_hostname=False"
    )

    tls = {"ssl_ca_certs": "/ca.pem", "ssl_check_hostname": False}
    assert (url.tls, url.service, url.addresses) == (True, "my service", (("a", 26379), ("::1", 26380)))
    assert url.options == {"username": "app", "password": "p@ss/,+:", "db": 2, **tls}
    assert url.sentinel_options == {"username": "watch", "password": "a+b&c", **tls}
    assert "p@ss" not in repr(url) and "a+b" not in repr(url)


def test_a_cluster_needs_only_one_host():
    url = parse_redis_url("redis+cluster://:word@node_1.example/")

    assert (url.tls, url.addresses, url.options) == (False, (("node_1.example", 6379),), {"password": "word"})


@pytest.mark.parametrize(
    "url",
    ["redis://", "redis://:p@ss@[::1]:1/2?protocol=3", "rediss://h?ssl_cert_reqs=none", "unix://:a@/run/x@y?db=1"],
)
async def test_the_urls_of_one_server_are_read_as_ever(url):
    await RedisStore(read_settings(redis=url).redis, prefix="").close()


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("host:6379,password=hunter2", "give a URL such as"),
        ("redis+sentinels://:hunter2@a/s", "give a URL such as"),
        ("redis://:hunter2/x@a", "percent-escape"),
        ("redis://u:1/hunter2@a", "percent-escape"),
        ("redis://u:1?hunter2@a", "percent-escape"),
        ("redis://u:hunter2?x=y@a", "percent-escape"),
        ("redis://:[hunter2]@a", "brackets"),
        ("redis://:hunter2@a:1,b:1", r"redis\+sentinel or redis\+cluster"),
        ("redis://:hunter2@a?ssl_ca_certs=/ca", "rediss"),
        ("redis+sentinel://:hunter2@a", "/SERVICE"),
        ("redis+sentinel://:hunter2@a/s/one", "/SERVICE/DB"),
        ("redis+sentinel://u:hunter2/x@a/s", "percent-escape"),
        ("redis+sentinel://a/s?sentinel_password=x&hunter2", "option number 2"),
        ("redis+sentinel://a/s?sentinel_password=hunter2#x", "percent-escape"),
        ("redis+cluster://:hunter2@", "host:port"),
        ("redis+cluster://:hunter2@a,,b", "host:port"),
        ("redis+cluster://:hunter2@::1:6379", "IPv6"),
        ("redis+cluster://:hunter2@a:65536", "host:port"),
        ("redis+cluster://:hunter2@a/1", "only database 0"),
        ("redis+cluster://a?sentinel_password=hunter2", "option number 1"),
        ("redis+cluster://a?ssl_password=hunter2", "rediss"),
        ("rediss+cluster://:hunter2@a?ssl_cert_reqs=yes", "required, optional, none"),
        ("rediss+cluster://:hunter2@a?ssl_ca_certs=", "one value"),
        ("rediss+cluster://:hunter2@a?ssl_keyfile=/key", "needs ssl_certfile"),
    ],
)
def test_a_bad_url_is_refused_with_advice_and_without_its_password(url, advice):
    for use in (lambda: read_settings(redis=url), lambda: RedisStore(url, prefix="")):
        with pytest.raises(InvalidInput, match=advice) as raised:
            use()

        assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("start", ["rediss://a", "rediss+sentinel://a/s", "rediss+cluster://a"])
def test_a_certificate_that_is_missing_is_named(start, tmp_path):
    with pytest.raises(InvalidInput, match=r"ssl_ca_certs is .*ca\.pem, which cannot be read"):
        RedisStore(f"{start}?ssl_ca_certs={tmp_path}/ca.pem", prefix="")


def test_an_option_that_redis_py_does_not_know_is_named():
    with pytest.raises(InvalidInput, match="timout"):
        RedisStore("redis://a?timout=1", prefix="")
