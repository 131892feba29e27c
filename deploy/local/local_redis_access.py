"""Who may connect to a local Redis: TLS with client certificates, and ACL users."""

from __future__ import annotations

import json
import secrets
import shutil
from pathlib import Path
from urllib.parse import quote, urlencode

from local_server import InfraError, run

#: All that the mesh needs of a Redis node. docs/how-to/run-redis.md gives the same rules.
MESH_RULE = """~{prefix}* &{prefix}*
+eval +evalsha +publish +subscribe +ping +time +info +select
+get +getrange +set +del +pexpire +pexpiretime
+hgetall +hmget +hlen +hset +hdel +hincrby
+lrange +lpush +rpush +ltrim +lrem +smembers +sadd +srem
+zadd +zrem +zscore +zcard +zcount +zrangebyscore +zremrangebyscore +zremrangebyrank"""
CLUSTER_RULE = "+cluster|slots +cluster|info +asking"
SENTINEL_RULE = "+sentinel|master +sentinel|get-master-addr-by-name"

_OPENSSL_CONFIG = """\
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[leaf]
subjectAltName = IP:127.0.0.1
authorityKeyIdentifier = keyid
"""


class Access:
    """With `acl_prefix`, the user `reach` is kept to that prefix, and the servers and `redis-cli` are `admin`."""

    def __init__(self, folder: Path, mode: str, *, tls: bool, acl_prefix: str | None) -> None:
        self.tls = tls
        self._folder = folder / "redis-access"
        self._mode = mode
        self._acl_prefix = acl_prefix
        if tls or acl_prefix is not None:
            self._folder.mkdir(mode=0o700, exist_ok=True)
        if tls and not (self._folder / "client.crt").exists():
            self._make_certificates()
        self._passwords = {} if acl_prefix is None else self._kept_passwords()

    def url(self, scheme_suffix: str, location: str) -> str:
        login, options = "", {}
        if self.tls:
            files = {"ssl_ca_certs": "ca.crt", "ssl_certfile": "client.crt", "ssl_keyfile": "client.key"}
            options = {option: str(self._folder / name) for option, name in files.items()}
        if self._passwords:
            login = f"reach:{self._passwords['reach']}@"
            if self._mode == "sentinel":
                options |= {"sentinel_username": "reach", "sentinel_password": self._passwords["sentinel"]}
        query = f"?{urlencode(options, safe='/', quote_via=quote)}" if options else ""
        return f"{'rediss' if self.tls else 'redis'}{scheme_suffix}://{login}{location}{query}"

    def cli_options(self) -> list[str]:
        options = (
            ["--user", "admin", "--pass", self._passwords["admin"], "--no-auth-warning"] if self._passwords else []
        )
        if self.tls:
            files = {"cacert": "ca.crt", "cert": "client.crt", "key": "client.key"}
            options += [
                "--tls",
                *(part for flag, name in files.items() for part in (f"--{flag}", f"{self._folder}/{name}")),
            ]
        return options

    def listen_settings(self, port: int) -> list[str]:
        if not self.tls:
            return [f"port {port}"]
        files = {"tls-ca-cert-file": "ca.crt", "tls-cert-file": "server.crt", "tls-key-file": "server.key"}
        paths = [f"{key} {json.dumps(str(self._folder / name), ensure_ascii=False)}" for key, name in files.items()]
        return ["port 0", f"tls-port {port}", "tls-replication yes", "tls-cluster yes", *paths]

    def node_settings(self) -> list[str]:
        if not self._passwords:
            return []
        rule = [*MESH_RULE.format(prefix=self._acl_prefix).split(), *([CLUSTER_RULE] * (self._mode == "cluster"))]
        return [*self._users("reach", " ".join(rule)), "masteruser admin", f"masterauth {self._passwords['admin']}"]

    def sentinel_settings(self, service: str) -> list[str]:
        if not self._passwords:
            return []
        password = self._passwords["admin"]
        logins = [f"auth-user {service} admin", f"auth-pass {service} {password}"]
        logins += ["sentinel-user admin", f"sentinel-pass {password}"]
        return [*self._users("sentinel", SENTINEL_RULE), *(f"sentinel {each}" for each in logins)]

    def _users(self, password_name: str, rule: str) -> list[str]:
        return [
            "user default off",
            f"user admin on >{self._passwords['admin']} ~* &* +@all",
            f"user reach on >{self._passwords[password_name]} {rule}",
        ]

    def _kept_passwords(self) -> dict[str, str]:
        path = self._folder / "passwords.json"
        if not path.exists():
            path.write_text(json.dumps({name: secrets.token_hex(16) for name in ("admin", "reach", "sentinel")}))
        return dict(json.loads(path.read_text()))

    def _make_certificates(self) -> None:
        if not shutil.which("openssl"):
            raise InfraError("Install openssl to run Redis with TLS.")
        (config := self._folder / "openssl.cnf").write_text(_OPENSSL_CONFIG)

        def openssl(*arguments: str | Path) -> None:
            run("openssl could not make a certificate", ["openssl", *map(str, arguments)])

        for name in ("ca", "server", "client"):
            stem, ca, days = self._folder / name, self._folder / "ca", ("-days", "3650")
            openssl("ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", f"{stem}.key")
            request = ("req", "-new", "-config", config, "-key", f"{stem}.key", "-subj", f"/CN=reach-local-{name}")
            if name == "ca":
                openssl(*request, "-x509", "-extensions", "ca", *days, "-out", f"{stem}.crt")
                continue
            openssl(*request, "-out", f"{stem}.csr")
            signer = ("-CA", f"{ca}.crt", "-CAkey", f"{ca}.key", "-set_serial", str(secrets.randbits(63)))
            extensions = ("-extfile", config, "-extensions", "leaf")
            openssl("x509", "-req", "-in", f"{stem}.csr", *signer, *extensions, *days, "-out", f"{stem}.crt")
