"""Gets a source's description from a gateway. The registry itself makes no outgoing request."""

from agent_reach.shared.background import Background
from agent_reach.shared.bus.requests import PATIENCE_S, Requests
from agent_reach.shared.contracts.errors import InvalidInput, ReachError, Unavailable
from agent_reach.shared.contracts.messages import Describe, Registration
from agent_reach.shared.contracts.sources import Import, SourceFailed
from agent_reach.shared.parsing.charsets import detect_charset
from agent_reach.shared.state.descriptions import DescriptionStore

#: Each holds a place in the window of registrations, so this many dead sources still leave room for all else.
AT_ONCE = 128


class Descriptions:
    def __init__(self, requests: Requests, documents: DescriptionStore) -> None:
        self._requests, self._documents = requests, documents
        self._asking = Background()

    async def close(self) -> None:
        """A hung source must not hold up a shutdown. This cancels its registration, which the next owner serves."""
        await self._asking.cancel()

    async def text_of(self, source: Import, registration: Registration) -> str:
        """Raises a `ReachError` that is never `Unavailable`: nobody should wait for a source to come back."""
        if source.document is not None:
            return source.document
        if len(self._asking) >= AT_ONCE:
            raise SourceFailed(f"{AT_ONCE} sources are being read already; try again later.")
        address = self._requests.address(PATIENCE_S)
        request = Describe(**address, caller=registration.caller, source=source, origin=registration.origin)
        document = await self._asking.spawn(self._ask(request))
        if isinstance(document, ReachError):
            raise document
        try:
            return document.decode(detect_charset(document))
        except UnicodeDecodeError:
            raise InvalidInput(f"The description of {source.namespace} is not UTF-8 text.", field="url") from None

    async def _ask(self, request: Describe) -> bytes | ReachError:
        namespace = request.source.namespace
        try:
            await self._requests.ask(self._requests.topics.descriptions, request, "gateway", PATIENCE_S, None)
            document = await self._documents.take(request.id)
        except Unavailable as error:
            return SourceFailed(f"The source {namespace} was not read. {error}")
        except ReachError as error:
            return error
        return SourceFailed(f"The description of {namespace} was lost; try again.") if document is None else document
