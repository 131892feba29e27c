"""`reach more`."""

import base64
import sys

import click

from agent_reach.cli.client import Gateway, segment, with_gateway
from agent_reach.cli.terminal import inert, print_json, wants_json


@click.command()
@click.argument("handle")
@with_gateway
async def more(gateway: Gateway, handle: str) -> None:
    """Print the whole result that an outcome was cut from.

    A file or a pipe gets the tool's exact bytes.
    """
    # All pages first, so that a result which expires halfway leaves no half of it in a file.
    pages = [page async for page in gateway.pages(segment(handle))]
    body = b"".join(part for _, part in pages)
    if wants_json():
        print_json({"content_type": pages[0][0], "bytes": len(body), **_content(body)})
    elif sys.stdout.isatty():
        click.echo(inert(body.decode(errors="backslashreplace")).removesuffix("\n"))
    else:
        # Buffered whatever the interpreter's mode, since an unbuffered write may stop short without an error.
        with open(sys.stdout.fileno(), "wb", closefd=False) as out:  # noqa: ASYNC230
            out.write(body)


def _content(body: bytes) -> dict[str, str]:
    try:
        return {"text": body.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(body).decode()}
