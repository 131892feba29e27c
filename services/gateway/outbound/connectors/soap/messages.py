"""Arguments as a SOAP envelope, and a reply as JSON or a failure."""

from collections import deque
from typing import Any

import httpx
import zeep
from lxml import etree  # type: ignore[import-untyped]
from zeep.exceptions import DTDForbidden, EntitiesForbidden, Fault, TransportError, XMLSyntaxError
from zeep.wsdl.attachments import MessagePack
from zeep.xsd import ComplexType, CompoundValue

from agent_reach.gateway.outbound.connectors.interface import EXCERPT_CHARS, Failure, RawResult
from agent_reach.gateway.outbound.connectors.json_values import plain
from agent_reach.shared.caching import text_cache
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.endpoints.soap import SoapEndpoint
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.parsing.wsdl import Element, open_client, parse_xml
from agent_reach.shared.text.prompt_block import one_line

#: The fault codes of SOAP 1.1, SOAP 1.2 and WS-Security that say that the message was not processed.
_REJECTED = {"Client", "Sender", "VersionMismatch", "MustUnderstand", "DataEncodingUnknown"}
_UNAUTHORISED = {"FailedAuthentication", "InvalidSecurity", "InvalidSecurityToken"}


class _Unsent:
    """A zeep transport that gives back what it was to send."""

    def post_xml(self, _address: str, envelope: Element, headers: dict[str, str]) -> tuple[Element, dict[str, str]]:
        return envelope, headers


@text_cache(16 * limits.MB)
def _client(wsdl: str, imports: tuple[tuple[str, str], ...]) -> Any:
    client = open_client(wsdl, dict(imports))
    client.transport, client.settings.raw_response = _Unsent(), True
    return client


class Operation:
    def __init__(self, endpoint: SoapEndpoint, name: str) -> None:
        self._endpoint, self._name = endpoint, name
        self._client = _client(endpoint.wsdl, tuple((endpoint.imports or {}).items()))
        try:
            self._binding = self._client.wsdl.bindings[endpoint.binding]
            self._operation = self._binding.get(endpoint.operation)
        except (KeyError, ValueError):
            raise InvalidInput(f"The WSDL of {name} has no {endpoint.operation} in {endpoint.binding}.") from None

    def request(self, arguments: dict[str, Any]) -> httpx.Request:
        endpoint, body, named = self._endpoint, self._operation.input.body, dict(arguments)
        positional = [named.pop("value", None)] if body and not isinstance(body.type, ComplexType) else []
        try:
            options = {"address": endpoint.url}
            envelope, written = self._binding.send(self._client, options, endpoint.operation, positional, named)
        except (zeep.exceptions.Error, TypeError, ValueError, LookupError, AttributeError) as error:
            reason = one_line(str(error), EXCERPT_CHARS).rstrip(".")
            raise InvalidInput(f"{self._name} cannot take these arguments: {reason}.") from error
        headers = httpx.Headers(written, encoding="utf-8")
        headers["Content-Type"] = headers["Content-Type"].removesuffix('; action="None"')
        headers.update(httpx.Headers(endpoint.headers, encoding="utf-8"))
        content = etree.tostring(envelope, xml_declaration=True, encoding="utf-8")
        return httpx.Request("POST", endpoint.url, headers=headers, content=content)

    def answer(self, status: int, content_type: str, body: bytes) -> RawResult | Failure | None:
        """None if the body is no SOAP message."""
        if not body.strip() and httpx.codes.is_success(status) and self._operation.output is None:
            return RawResult(b"null", "application/json")
        # As 200, so that only a real Fault element counts as a fault.
        response = httpx.Response(200, headers={"Content-Type": content_type or "text/xml"}, content=body)
        try:
            result = self._binding.process_reply(self._client, self._operation, response)
        except Fault as fault:
            return _failure(fault, self._name)
        except (TransportError, XMLSyntaxError, DTDForbidden, EntitiesForbidden):
            return None
        except (zeep.exceptions.Error, TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
            # A service that has outgrown its WSDL has still run the call, so its answer is kept, without types.
            try:
                result = parse_xml(body).find("{*}Body/*")
            except InvalidInput:
                return None
            if result is None:
                return None
        if isinstance(result, MessagePack):
            result = {"body": result.root, "attachments": [each.content for each in result.attachments]}
        return RawResult.json(plain(_data(result))) if httpx.codes.is_success(status) else None


def _failure(fault: Any, name: str) -> Failure:
    codes = [str(fault.code or "").strip().rpartition(":")[2], *(each.localname for each in fault.subcodes or ())]
    detail = None if fault.detail is None else _data(fault.detail)
    said = str(fault.message or "").rstrip(".") + (f" {wire.dump_json(detail).decode()}" if detail else "")
    message = f"{name} answered with the fault {one_line('/'.join(codes) + ': ' + said, EXCERPT_CHARS)}."
    if _UNAUTHORISED.intersection(codes):
        return Failure(Code.UPSTREAM_AUTH, message, conclusive=True, blame="neither")
    if codes[0].partition(".")[0] in _REJECTED:
        return Failure(Code.UPSTREAM_ERROR, message, conclusive=True, blame="caller")
    # Many servers report an application's own exceptions as Server faults with a detail. That is no outage.
    return Failure(Code.UPSTREAM_ERROR, message, blame="neither" if detail else "tool")


def _data(value: Any) -> Any:
    if isinstance(value, CompoundValue | dict):
        return {key: _data(value[key]) for key in value}
    if isinstance(value, list | deque):
        return [_data(each) for each in value]
    return _untyped(value) if etree.iselement(value) else value


def _untyped(element: Element) -> Any:
    fields: dict[str, list[Any]] = {f"@{etree.QName(name).localname}": [text] for name, text in element.items()}
    for child in element.iterchildren("{*}*"):
        fields.setdefault(etree.QName(child).localname, []).append(_untyped(child))
    if not fields:
        return element.text
    if (element.text or "").strip():
        fields["#text"] = [element.text]
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}
