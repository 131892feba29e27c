"""A parameter's `pattern` and `format`, as a way to recognise its values among a request's words."""

from collections.abc import Callable

import jsonschema_rs

from agent_reach.shared.caching import text_cache
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.schemas import Schema

_ORDINARY_WORDS = ("a", "is", "the", "what", "order", "status", "Please", "查", "查询")


@text_cache(limits.MB // 4)
def matcher(pattern: str | None, format: str | None) -> Callable[[str], bool]:
    """Tests a whole phrase in the validator's own dialect: in linear time, or briefly where the pattern backtracks."""
    schema: Schema = {"format": format} if format else {}
    if pattern is not None:
        # A pattern may fix only a part, as `^cus_` does; it then accepts a single word and no more.
        schema["anyOf"] = [{"pattern": f"^(?:{pattern})$"}]
        if pattern.startswith("^") != pattern.endswith("$"):
            schema["anyOf"].append({"allOf": [{"pattern": "^[!-~]+$"}, {"pattern": pattern}]})
    options = jsonschema_rs.FancyRegexOptions(backtrack_limit=200)
    try:
        return jsonschema_rs.validator_for(schema, validate_formats=True, pattern_options=options).is_valid
    except ValueError:
        return lambda _: False


def is_distinctive(pattern: str) -> bool:
    """Whether what it accepts can be told from ordinary words."""
    return not any(map(matcher(pattern, None), _ORDINARY_WORDS))
