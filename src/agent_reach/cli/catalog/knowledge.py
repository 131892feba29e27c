"""`reach knowledge`."""

from pathlib import Path

import click

from agent_reach.cli.client import Gateway, listing_group, segment, with_gateway
from agent_reach.cli.terminal import count, dim, line, output, table, working
from agent_reach.shared.contracts.errors import ReachError

_TIMEOUT_S = 600


knowledge = listing_group("knowledge", "Add, remove or list documents that tasks can search.")


@knowledge.command()
@click.argument("collection")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--summary", help="What the collection is about, for routing.  [default: made from the titles]")
@with_gateway
async def add(gateway: Gateway, collection: str, paths: tuple[Path, ...], summary: str | None) -> None:
    """Add files, or folders of them, to COLLECTION.

    Reads Markdown, text, HTML, PDF, DOCX, XLSX, CSV, and JSON Lines of {id, title, text}. A file's id is its path from
    the current folder. A document replaces the one that has its id.
    """
    from agent_reach.cli.catalog.document_files import batches, documents_in
    from agent_reach.shared.contracts.messages.knowledge import capability_name

    name, skipped = capability_name(collection), list[str]()
    with working("Reading"):
        documents = documents_in(paths, on_skip=skipped.append)
    for reason in skipped:
        click.echo(dim(f"skipped: {line(reason)}"), err=True)
    added, done, total = 0, 0, sum(len(each.text) for each in documents)
    with working(f"Indexing {count(len(documents), 'document')}") as advance:
        for batch in batches(documents):
            advance(done, total)
            body = {"documents": batch, "summary": summary}
            try:
                answer = await gateway.request("PUT", f"/v1/knowledge/{collection}", body, timeout_s=_TIMEOUT_S)
            except ReachError as error:
                if not added:
                    raise
                raise type(error)(f"{error} {added:,} of {len(documents):,} were added; run it again.") from error
            added, done = added + len(batch), done + sum(len(each.text) for each in batch)
    holds = f"{count(answer['documents'], 'document')} in {count(answer['passages'], 'passage')}"
    output(answer | {"added": added, "skipped": skipped}, f"Added {count(added, 'document')}. {name} holds {holds}.")


@knowledge.command()
@click.argument("collection")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Remove the whole collection, and its capability.")
@with_gateway
async def remove(gateway: Gateway, collection: str, ids: tuple[str, ...], everything: bool) -> None:
    """Remove documents by id, or a whole collection."""
    if everything == bool(ids):
        raise click.UsageError("Give the ids of the documents to remove, or --all")
    path = f"/v1/knowledge/{segment(collection)}"
    asking = ("DELETE", path, None) if everything else ("POST", f"{path}/removals", {"ids": ids})
    answer = await gateway.request(*asking, timeout_s=_TIMEOUT_S)
    output(answer, f"Removed {count(answer['removed'], 'document')}.")


@knowledge.command("list")
@click.argument("collection", required=False)
@with_gateway
async def list_(gateway: Gateway, collection: str | None) -> None:
    """List the collections, or the documents in one."""
    path = "/v1/knowledge" + (f"/{segment(collection)}" if collection else "")
    answer = await gateway.request("GET", path, timeout_s=_TIMEOUT_S)
    columns = ("id", "passages", "title") if collection else ("collection", "documents", "passages")
    rows = [[each[column] for column in columns] for each in answer["documents" if collection else "collections"]]
    empty = "There is nothing here; add documents with `reach knowledge add COLLECTION PATH...`."
    output(answer, table(rows, [column.upper() for column in columns]) if rows else empty)
