"""How a description wants one value written, as fields of a `Placement`. Those at their default are left out."""

from typing import Any, get_args

from agent_reach.registry.importers.openapi.description import Description, Node, as_flag, as_list, as_node, as_text
from agent_reach.registry.importers.openapi.schemas import Schemas
from agent_reach.shared.contracts.endpoints.http import Style, encoding_of
from agent_reach.shared.contracts.schemas import Schema, compile_schema

_COLLECTION_FORMATS = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
# With any of these, a field is written as a query parameter is. "in" marks Swagger's formData.
_STYLE_FIELDS = frozenset({"style", "explode", "allowReserved", "in"})
_DEFINITION_BYTES = 10_000


def style_of(node: Node, location: str, schema: Schema, api: Description) -> dict[str, Any]:
    """For a parameter, or the Encoding Object of a form's field."""
    types = set(as_list(schema.get("type")))
    named = location not in ("path", "header")
    style = as_text(node.get("style"))
    explode = as_flag(node.get("explode"))
    how: dict[str, Any] = {}
    if location in ("query", "body") and as_flag(node.get("allowReserved")):
        how["allow_reserved"] = True
    if api.is_swagger or "collectionFormat" in node:
        written = as_text(node.get("collectionFormat"))
        style, explode = _COLLECTION_FORMATS.get(written, ""), named and written == "multi"
        if (items := as_node(node.get("items"))).get("type") == "array":
            how["item_style"] = _COLLECTION_FORMATS.get(as_text(items.get("collectionFormat")), "simple")
    if style not in get_args(Style) or style == "simple" or (style == "form" and not named):
        style = ""
    if types and not types & {"array", "object"}:
        return how | {"style": style} if style in ("label", "matrix") else how
    if named and not style and ("object" in types or not types):
        style = "form"
    if style == "form" and types == {"array"}:
        style = ""
    is_default = explode == (named and style in ("", "form")) or style == "deepObject"
    return how | {"style": style or None, "explode": None if is_default else explode}


def field_placement(node: Node, encoding: str, schema: Schema, api: Description, schemas: Schemas) -> dict[str, Any]:
    """For a field of a body, whose Encoding Object is `node`. Only forms and multipart bodies have one."""
    if encoding not in ("form", "multipart"):
        return {}
    offered = [each.strip() for each in as_text(node.get("contentType")).split(",")]
    concrete = [each for each in offered if each and "*" not in each and each.isprintable()]
    item = schemas.unwrapped(schema["items"]) if "items" in schema else schema
    if encoding == "multipart" and _is_file(item, offered[0], api):
        return {"file": True, "media_type": ", ".join(concrete) or _concrete_type_of(item)}
    if node.keys() & _STYLE_FIELDS:
        return style_of(node, "body", schema, api)
    return {"media_type": concrete[0]} if concrete else {}


def value_if_omitted(schema: Schema, schemas: Schemas) -> Any:
    """The default, or the only value that is allowed. None if there is neither, or if the schema itself refuses it."""
    allowed = [schema["const"]] if "const" in schema else schema.get("enum", [])
    value = allowed[0] if len(allowed) == 1 else schema.get("default")
    if value in (None, "", [], {}):
        return None
    return value if compile_schema(schemas.self_contained(schema, _DEFINITION_BYTES)[0]).is_valid(value) else None


def _is_file(schema: Schema, media_type: str, api: Description) -> bool:
    if "binary" in (schema.get("format"), schema.get("contentEncoding")):
        return True
    if "contentEncoding" in schema:
        return False
    if schema.keys() <= {"title", "description", "deprecated"}:  # from 3.1 on, raw bytes are a schema with no type
        return encoding_of(media_type) == "raw" if media_type else api.version >= "3.1"
    return "contentMediaType" in schema


def _concrete_type_of(schema: Schema) -> str | None:
    # Generators write application/octet-stream for any file, whose name then says more.
    media_type: str = schema.get("contentMediaType", "")
    is_concrete = "/" in media_type and "*" not in media_type and media_type != "application/octet-stream"
    return media_type if is_concrete and media_type.isprintable() else None
