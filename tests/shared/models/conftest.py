import pytest

from agent_reach.shared.models.embedding import load_embedder
from agent_reach.shared.settings.routing import EmbeddingSettings


@pytest.fixture
async def embedder():
    return await load_embedder(EmbeddingSettings())
