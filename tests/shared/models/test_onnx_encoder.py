"""Stored vectors were made by fastembed, and must stay comparable with ours."""

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

from agent_reach.shared.models.embedding import load_embedder
from agent_reach.shared.models.local_models import locate
from agent_reach.shared.settings.routing import EmbeddingSettings


async def test_the_default_model_gives_the_vectors_that_fastembed_does():
    texts = ["Where is my parcel?", "我的包裹在哪里", " ", "a [SEP] b [PAD]", "far longer than it reads, " * 150]
    ours = await (await load_embedder(EmbeddingSettings())).embed(texts)

    model = locate(EmbeddingSettings(), lambda *_: None)
    source = ModelSource(hf="unused")
    TextEmbedding.add_custom_model("compared", PoolingType.MEAN, True, source, dim=384, model_file=model.file)
    theirs = TextEmbedding("compared", cache_dir=str(model.folder), specific_model_path=str(model.folder), threads=1)

    np.testing.assert_allclose(ours, [*theirs.embed(texts, batch_size=1)], atol=1e-6)
