import pytest

from agent_reach.router.engine import Engine
from agent_reach.shared.embedding import load_embedder
from agent_reach.shared.settings.routing import EmbeddingSettings, RoutingSettings


class Recording:
    """The real default model, noting what it is asked to embed."""

    def __init__(self, embedder):
        self.model, self._embedder, self.texts = embedder.model, embedder, []

    async def embed(self, texts):
        self.texts += texts
        return await self._embedder.embed(texts)


@pytest.fixture
async def embedder():
    return Recording(await load_embedder(EmbeddingSettings()))


@pytest.fixture
def engine_with(embedder):
    async def build(*tools, embedder=embedder, **settings):
        engine = Engine(embedder, RoutingSettings(**settings))
        await engine.update([(tool, None) for tool in tools], [])
        return engine

    return build
