"""Numbers in A2A's data, which protobuf holds as doubles."""

from typing import Any

#: A double rounds the integers above this.
EXACT_INTEGERS = 2**53


def with_integers(value: Any) -> Any:
    """Whole numbers as integers again: order 17 must not become 17.0."""
    if isinstance(value, dict):
        return {key: with_integers(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(with_integers, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= EXACT_INTEGERS else value
