"""What the commands that use a running gateway share: their options, and the connection."""

import functools
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar
from urllib.parse import quote

import click

from agent_reach.shared.contracts.errors import InvalidInput

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_URL = "http://127.0.0.1:8400"


def options(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    return lambda function: functools.reduce(lambda inner, add: add(inner), reversed(decorators), function)


gateway_options = options(
    click.option(
        "--url", envvar="REACH_URL", metavar="URL", default=DEFAULT_URL, help=f"The gateway.  [default: {DEFAULT_URL}]"
    ),
    click.option("--json", "as_json", is_flag=True, help="Print JSON."),
)


def with_gateway(command: Callable[..., Awaitable[int | None]]) -> Callable[..., None]:
    """Make a click callback of `async command(gateway, ..., as_json)`, which may return an exit code."""

    async def connected(url: str, given: dict[str, Any]) -> int | None:
        from agent_reach.cli.transport import Gateway

        async with Gateway.open(url) as gateway:
            return await command(gateway, **given)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        import asyncio

        context = click.get_current_context()
        # `reach catalog --url U show NAME` means the same as with the option last.
        for name, value in (context.parent.params if context.parent else {}).items():
            if context.get_parameter_source(name) != click.core.ParameterSource.COMMANDLINE:
                given[name] = value
        _check_encoding(given.values())
        url = given.pop("url")
        if not url.startswith(("http://", "https://")):
            raise InvalidInput(f'--url or REACH_URL should be a gateway\'s address such as {DEFAULT_URL}, not "{url}".')
        context.exit(int(asyncio.run(connected(url, given)) or 0))

    return gateway_options(run)


def _check_encoding(values: Iterable[object]) -> None:
    for value in values:
        if isinstance(value, tuple):
            _check_encoding(value)
        elif isinstance(value, str) and (readable := value.encode(errors="replace").decode()) != value:
            raise InvalidInput(f'"{readable}" is not UTF-8 text; set your terminal to UTF-8.')


def segment(name: str) -> str:
    """A name as one step of a URL's path."""
    if not name.strip("."):
        raise InvalidInput(f'"{name}" is not a name.')
    return quote(name, safe="")
