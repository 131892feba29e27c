"""Settings of the connection to Kafka."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr

from agent_reach.shared.contracts.evolution import Strict


class SaslSettings(Strict):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    username: str
    password: SecretStr


class KafkaSettings(Strict):
    create_topics: bool = True
    partitions: int = Field(default=6, ge=1, description="Of each new topic; it caps the useful replicas of a service.")
    replication: int | None = Field(default=None, ge=1, description="Unless stated, the number of brokers, up to 3.")
    # A dead replica's partitions stand still for this long. 6 s is the least that a broker allows by default.
    session_timeout_s: float = Field(default=6, gt=0)
    max_poll_interval_s: float = Field(default=300, gt=0)
    timeout_s: float = Field(default=8, gt=0, description="How long a connection, publish or commit may take.")
    sasl: SaslSettings | None = None
    tls: bool = False
    tls_ca: Path | None = Field(
        default=None, description="Certificates to trust instead of the system's; turns TLS on."
    )
    tls_cert: Path | None = Field(default=None, description="Our certificate, for mutual TLS; turns TLS on.")
    tls_key: Path | None = None
