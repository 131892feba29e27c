"""TLS and SASL for the connection to Kafka."""

from aiokafka.helpers import create_ssl_context
from faststream.security import BaseSecurity, SASLPlaintext, SASLScram256, SASLScram512

from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.settings.cluster import KafkaSettings

_MECHANISMS: dict[str, type[SASLPlaintext | SASLScram256 | SASLScram512]] = {
    "PLAIN": SASLPlaintext,
    "SCRAM-SHA-256": SASLScram256,
    "SCRAM-SHA-512": SASLScram512,
}


def security_for(settings: KafkaSettings) -> BaseSecurity:
    context = None
    if settings.tls or settings.tls_ca or settings.tls_cert:
        try:
            context = create_ssl_context(cafile=settings.tls_ca, certfile=settings.tls_cert, keyfile=settings.tls_key)
        except OSError as error:
            raise InvalidInput(f"The TLS files in kafka_options cannot be used: {error}.") from error
    if sasl := settings.sasl:
        return _MECHANISMS[sasl.mechanism](sasl.username, sasl.password.get_secret_value(), ssl_context=context)
    return BaseSecurity(ssl_context=context)
