"""JSON Schema, as capabilities use it: self-contained, so that nothing is ever fetched."""

import re
from typing import Any, NoReturn

import jsonschema_rs

Schema = dict[str, Any]

_DATE_TIME = re.compile(r"(.{10})[Tt ](\d\d:\d\d)(:[\d.]+)?(.*)")
_RFC_3339 = jsonschema_rs.validator_for({"format": "date-time"}, validate_formats=True)


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("a schema must be self-contained")


def _is_date_time_of_any_zone(text: str) -> bool:
    parts = _DATE_TIME.fullmatch(text)
    return bool(parts and _RFC_3339.is_valid(f"{parts[1]}T{parts[2]}{parts[3] or ':00'}{parts[4] or 'Z'}"))


def compile_schema(schema: Schema, *, local_times: bool = False) -> jsonschema_rs.Validator:
    """Raises `ValueError` if the schema is invalid or refers to anything outside itself.

    With `local_times`, a `date-time` may lack its zone or its seconds, and have a space for its T. Schemas say
    `date-time` of many tools that want just that.
    """
    formats = {"date-time": _is_date_time_of_any_zone} if local_times else None
    try:
        return jsonschema_rs.validator_for(schema, formats=formats, retriever=_refuse_to_fetch, validate_formats=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"not a valid JSON Schema: {str(error).splitlines()[0][:300]}") from error
