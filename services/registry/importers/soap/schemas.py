"""An operation's input as a JSON Schema, in the shape that zeep takes."""

from collections.abc import Callable, Iterator
from typing import Any

from zeep import xsd
from zeep.xsd.elements.indicators import Choice, Group, Indicator
from zeep.xsd.types import builtins
from zeep.xsd.types.collection import ListType

from agent_reach.registry.importers.operations import object_schema, or_null
from agent_reach.shared.contracts.schemas import Schema

_ARRAY_TYPE = "{http://schemas.xmlsoap.org/soap/encoding/}arrayType"
#: The first that fits. XML Schema's dates may go without a zone, so JSON Schema's formats are too strict for them.
_SIMPLE: tuple[tuple[Any, Schema], ...] = (
    (builtins.Boolean, {"type": "boolean"}),
    (builtins.Integer, {"type": "integer"}),
    (builtins.Decimal, {"type": ["number", "string"], "pattern": r"^[+-]?(\d+(\.\d*)?|\.\d+)$"}),
    ((builtins.Float, builtins.Double), {"type": "number"}),
    (builtins.DateTime, {"type": "string", "description": "A date and time, such as 2030-01-31T09:00:00Z"}),
    (builtins.Date, {"type": "string", "description": "A date, such as 2030-01-31"}),
    (builtins.Base64Binary, {"type": "string", "contentEncoding": "base64"}),
    (ListType, {"type": "array"}),
)


class Parameters:
    def __init__(self, enumeration: Callable[[str], list[str]]) -> None:
        self._enumeration = enumeration
        self._names: dict[int, str] = {}
        self._types: list[Any] = []

    def of(self, message: Any) -> Schema:
        """Raises `ValueError` for an input that JSON cannot stand for."""
        if not message.body:
            schema = object_schema({}, [])
        elif isinstance(message.body.type, xsd.ComplexType):
            schema = self._complex(message.body.type)
        else:
            schema = object_schema({"value": self._value(message.body.type)}, ["value"])
        if message.header and message.header.type.elements:
            headers = {name: self._value(each.type) for name, each in message.header.type.elements}
            schema["properties"]["_soapheaders"] = object_schema(headers, [])
        definitions = {self._names[id(each)]: self._complex(each) for each in self._types}  # it grows as it is read
        return schema | ({"$defs": definitions} if definitions else {})

    def _complex(self, kind: Any) -> Schema:
        if any(each.qname == _ARRAY_TYPE for _, each in kind.attributes):
            raise ValueError("its input holds a SOAP-encoded array, which is not supported")
        fields = [field for name, part in kind.elements_nested for field in self._fields(name, part, needed=True)]
        fields += [(name, self._value(each.type), each.required) for name, each in kind.attributes if each.name]
        return _object(fields)

    def _fields(self, name: str, part: Any, *, needed: bool) -> Iterator[tuple[str, Schema, bool]]:
        needed = needed and part.min_occurs > 0
        if isinstance(part, xsd.Any):
            if needed:
                raise ValueError("its input needs arbitrary XML (xsd:any)")
        elif not isinstance(part, Indicator):
            schema = self._value(part.type)
            schema = or_null(schema) if part.nillable else schema
            repeated = {"type": "array", "items": schema}
            yield name, repeated if part.accepts_multiple else schema, needed and not part.nillable
        elif part.accepts_multiple:
            yield name, {"type": "array", "items": _object(list(self._members(part, needed=True)))}, needed
        else:
            yield from self._members(part, needed=needed)

    def _members(self, indicator: Any, *, needed: bool) -> Iterator[tuple[str, Schema, bool]]:
        indicator = indicator.child if isinstance(indicator, Group) else indicator
        for name, part in indicator.elements_nested:
            yield from self._fields(name, part, needed=needed and not isinstance(indicator, Choice))

    def _value(self, kind: Any) -> Schema:
        if isinstance(kind, xsd.ComplexType):
            if id(kind) not in self._names:
                stem = kind.name if kind.name and kind.name.isascii() else "Type"
                self._names[id(kind)] = f"{stem}{len(self._types) + 1}"
                self._types.append(kind)
            return {"$ref": f"#/$defs/{self._names[id(kind)]}"}
        if schema := next((schema for base, schema in _SIMPLE if isinstance(kind, base)), None):
            return schema
        listed = self._enumeration(kind.name) if kind.name else []
        return {"type": "string", "enum": listed} if listed else {"type": "string"}


def _object(fields: list[tuple[str, Schema, bool]]) -> Schema:
    required = dict.fromkeys(name for name, _, needed in fields if needed)
    return object_schema({name: schema for name, schema, _ in fields}, list(required))
