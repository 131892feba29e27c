"""A capability's `output` profile: what the adapter keeps of its results."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from agent_reach.shared.caching import text_cache
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.evolution import Extensible

DEFAULT_FIELD_TOKENS = 80

#: In a summary template: `{path}` is a value and `{#path}` a count; `{{` and `}}` are the braces themselves.
PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(#?)([^{}]*)\}")


@text_cache(limits.MB)
def steps_of(path: str) -> tuple[str, ...]:
    """The keys along a dotted path. Lists are passed through, so `items[].id` and `items.id` are the same."""
    bare = re.sub(r"\[\*?\]", "", path).removeprefix("$.").removeprefix(".")
    steps = tuple(step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", bare))
    if not all(steps) or steps[-1] == "**":
        raise ValueError(f'"{path}" is no path: write field names with dots between them, such as "items.price"')
    if re.search(r"\[-?\d+\]", bare):
        raise ValueError(f'"{path}" names a position, but a path applies to every item of a list: leave the number out')
    return steps


def _checked_path(path: str) -> str:
    steps_of(path)
    return path


def _checked_template(template: str) -> str:
    if re.search("[{}]", PLACEHOLDER.sub("", template)):
        raise ValueError("a brace has no partner: write {path} for a value, and {{ or }} for the brace itself")
    for placeholder in PLACEHOLDER.finditer(template):
        if placeholder[2] or placeholder[0] == "{}":
            steps_of(placeholder[2])
    return template


def _with_default_size(value: Any) -> Any:
    is_paths = isinstance(value, list) and all(isinstance(path, str) for path in value)
    return dict.fromkeys(value, DEFAULT_FIELD_TOKENS) if is_paths else value


Path = Annotated[str, Field(max_length=256), AfterValidator(_checked_path)]
Tokens = Annotated[int, Field(ge=5, le=limits.MAX_BUDGET_TOKENS)]
Sized = Annotated[
    dict[Path, Tokens], BeforeValidator(_with_default_size, json_schema_input_type=dict[Path, Tokens] | list[Path])
]


class OutputProfile(Extensible):
    """Applies to every JSON result, whatever its size. `drop` wins over the rest."""

    keep: list[Path] = Field(default=[], description="Only these fields stay, with those to compress or summarise.")
    drop: list[Path] = Field(default=[], description="These fields go.")
    compress: Sized = Field(default={}, description="Each of these is cut to its first so many tokens.")
    summarise: Sized = Field(default={}, description="Each of these is cut to what bears most on the request.")
    summary: Annotated[str, Field(max_length=1000), AfterValidator(_checked_template)] = Field(
        default="", description="A template for the outcome's summary, such as `{#items} orders for {customer.name}`."
    )
