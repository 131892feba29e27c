"""JSON Schema, as capabilities use it: self-contained, so that nothing is ever fetched."""

from typing import Any, NoReturn

import jsonschema_rs

Schema = dict[str, Any]


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("a schema must be self-contained")


def compile_schema(schema: Schema) -> jsonschema_rs.Validator:
    """Raises `ValueError` if the schema is invalid or refers to anything outside itself."""
    try:
        return jsonschema_rs.validator_for(schema, retriever=_refuse_to_fetch, validate_formats=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"not a valid JSON Schema: {str(error).splitlines()[0][:300]}") from error
