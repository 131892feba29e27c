"""Handbooks beside tools, read from a file like handbooks.yaml."""

import contextlib
from dataclasses import dataclass

import yaml

from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages.knowledge import NAMESPACE, Document
from agent_reach.shared.knowledge.capability import capability_for
from agent_reach.shared.knowledge.index import Index
from agent_reach.shared.knowledge.records import DocumentRecord
from agent_reach.shared.models.vector_store import VectorStore
from agent_reach.shared.settings import Settings
from tests.router.small_catalogs import tool


@dataclass(frozen=True)
class Business:
    tools: list[Capability]
    collections: dict[str, list[Document]]
    for_documents: dict[str, str]  # the capability that each request is for
    for_tools: dict[str, str]
    outside: list[str]


def read_businesses(path):
    return {each["language"]: _business(each) for each in yaml.safe_load(path.read_text(encoding="utf-8"))}


def _business(written):
    collections = written["collections"]
    return Business(
        [_tool(**each) for each in written["tools"]],
        {
            name: [Document(id=each["title"], title=each["title"], text=each["text"]) for each in documents]
            for name, documents in collections.items()
        },
        {text: NAMESPACE + name for name, some in collections.items() for each in some for text in each["asked"]},
        {text: name for name, texts in written["for_tools"].items() for text in texts},
        written["outside"],
    )


def _tool(name, summary, id=None, writes=False):
    access = {"access": "conditional_write", "constraints": {}} if writes else {"access": "read"}
    return tool(name, summary, id and {"id": {"type": "string", "pattern": id}}, **access)


@contextlib.asynccontextmanager
async def indexed(embedder, collections):
    """The capabilities of `collections`, and a function that gives each one's index."""
    vectors, indexes, capabilities = VectorStore(Settings(qdrant=None)), {}, []

    async def index_of(name):
        return indexes[name]

    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(vectors.close)
        for name, documents in collections.items():
            index = indexes[name] = Index(name, embedder, vectors)
            await index.apply({each.id: DocumentRecord.of(each) for each in documents})
            passages = [passage for each in index.documents.values() for passage in each.passages]
            capabilities.append(Capability(**capability_for(name, passages, current=None)))
        yield capabilities, index_of
