"""Who wrote a record on a topic that outsiders may write. Kafka does not say, so the record has to prove it."""

from typing import TYPE_CHECKING, TypeVar

from agent_reach.shared.bus import Record
from agent_reach.shared.bus.claim_check import is_claim_check
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import InvalidInput, Unauthenticated
from agent_reach.shared.contracts.messages import Request
from agent_reach.shared.contracts.principal import OPERATOR, Principal
from agent_reach.shared.ledger.audit import Auditor

if TYPE_CHECKING:
    from agent_reach.shared.auth.keys import Keyring

R = TypeVar("R", bound=Request)


class Identity:
    def __init__(self, keyring: "Keyring | None", publisher: Publisher, auditor: Auditor) -> None:
        self.keyring = keyring  # None where the mesh has no authentication
        self._publisher = publisher
        self._auditor = auditor

    def signer(self, record: Record, body: bytes) -> tuple[Principal, bytes]:
        """The record's author and its message. Raises `Unauthenticated`."""
        if self.keyring:
            return self.keyring.verify(body, topic=record.topic, at=record.appended_at)
        if body.startswith(b"eyJ"):  # how every JWS begins
            raise InvalidInput("The record is signed, but this mesh has no authentication; send it without a key.")
        return OPERATOR, body

    async def request(self, model: type[R], record: Record, body: bytes) -> R:
        """A request whose `caller` can be believed. An unproven one is answered with a refusal, and raises."""
        if self.keyring is None:
            return wire.decode(model, self.signer(record, body)[1])
        if is_claim_check(record):  # only our own services can write to Redis
            return wire.decode(model, body)
        try:
            caller, message = self.signer(record, body)
        except Unauthenticated as error:
            await self._auditor.refused(error, record.topic)
            if body.startswith(b"{"):
                await self._publisher.answer(wire.decode(model, body).model_copy(update={"own_topic": False}), error)
            raise
        return wire.decode(model, message).model_copy(update={"caller": caller, "own_topic": True})
