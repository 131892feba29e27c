"""Text into vectors, by a local ONNX model or an OpenAI-compatible API."""

import asyncio
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from agent_reach.shared.contracts.errors import InvalidInput, Unavailable
from agent_reach.shared.models.embedding_api import EmbeddingApi
from agent_reach.shared.models.local_models import LocalModel, locate
from agent_reach.shared.models.model_files import OnProgress, cache_folder, cause_of
from agent_reach.shared.settings.routing import NO_MODEL, EmbeddingSettings

Vectors = NDArray[np.float32]
#: Takes texts one at a time. A quantised model scales by the whole batch, so a vector would depend on its neighbours.
Encode = Callable[[list[str]], Iterable[NDArray[Any]]]

MAX_CHARS = 4000  # more than a sentence encoder reads; a tokenizer would go through the rest before dropping it
MAX_BATCH_CORES = 4  # that a catalog is embedded on, unless `threads` is more

#: By a model's name, what it was trained to see before a query and before a document.
_PREFIXES = {
    r"\be5\b.*instruct": ("Instruct: Find the tool or passage that serves this request\nQuery: ", ""),
    r"\be5-(small|base|large)": ("query: ", "passage: "),
    r"nomic-embed-text": ("search_query: ", "search_document: "),
}


class Embedder(Protocol):
    @property
    def model(self) -> str:
        """Names the vector space: vectors can be compared only if this is equal."""

    async def embed(self, texts: Sequence[str], *, queries: bool = False) -> Vectors:
        """One row of length 1 for each text. Raises `Unavailable` if a remote model does not answer.

        `queries` are what a caller waits for and searches with; other texts are what is searched.
        """


def normalised(vectors: NDArray[np.floating]) -> Vectors:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12), np.float32)


@dataclass(frozen=True)
class Prefixes:
    query: str
    document: str

    @classmethod
    def of(cls, settings: EmbeddingSettings) -> "Prefixes":
        name = Path(settings.model).name.lower().replace("_", "-")
        query, document = next((pair for pattern, pair in _PREFIXES.items() if re.search(pattern, name)), ("", ""))
        return cls(
            query if settings.query_prefix is None else settings.query_prefix,
            document if settings.document_prefix is None else settings.document_prefix,
        )

    def space(self, model: str) -> str:
        """Stored vectors are of documents, and are made again if their prefix changes."""
        return f"{model} after {self.document!r}" if self.document else model

    def before(self, texts: Sequence[str], *, queries: bool) -> list[str]:
        # Tokenizers and JSON encoders refuse a lone surrogate, and some APIs an empty string.
        prefix = self.query if queries else self.document
        return [prefix + text[:MAX_CHARS].encode(errors="replace").decode() or " " for text in texts]


class LocalEmbedder:
    """Single texts have a thread of their own, so that a query never waits behind a catalog."""

    _CHUNK = 16
    #: Queries that wait are answered this many at a time, so that their tasks share round trips from there on.
    _GROUP = 16

    def __init__(self, model: str, encoder: Encode, prefixes: Prefixes, *, batches_at_once: int) -> None:
        self.model = prefixes.space(model)
        self._prefixes = prefixes
        self._encoder = encoder
        self._queries = ThreadPoolExecutor(1, "embed-query")
        self._batches = ThreadPoolExecutor(batches_at_once, "embed-batch")
        self._waiting: deque[tuple[str, Future[Vectors]]] = deque()
        self._none = self._encode([" "])[:0]  # also proves that the model runs

    async def embed(self, texts: Sequence[str], *, queries: bool = False) -> Vectors:
        run, texts = asyncio.get_running_loop().run_in_executor, self._prefixes.before(texts, queries=queries)
        if len(texts) == 1:
            answer: Future[Vectors] = Future()
            self._waiting.append((texts[0], answer))
            self._queries.submit(self._answer_some)
            return await asyncio.wrap_future(answer)
        starts = range(0, len(texts), self._CHUNK)
        chunks = [await run(self._batches, self._encode, texts[start : start + self._CHUNK]) for start in starts]
        return np.concatenate([self._none, *chunks])

    def _answer_some(self) -> None:
        taken = (self._waiting.popleft() for _ in range(min(len(self._waiting), self._GROUP)))
        group = [(text, answer) for text, answer in taken if answer.set_running_or_notify_cancel()]
        try:
            vectors = self._encode([text for text, _ in group]) if group else self._none
        except Exception as error:
            for _, answer in group:
                answer.set_exception(error)
        else:
            for row, (_, answer) in enumerate(group):
                answer.set_result(vectors[row : row + 1].copy())

    def _encode(self, texts: Sequence[str]) -> Vectors:
        return normalised(np.array([*self._encoder(list(texts))]))


class RemoteEmbedder:
    def __init__(self, settings: EmbeddingSettings, url: str) -> None:
        self._prefixes = Prefixes.of(settings)
        self.model = self._prefixes.space(f"api:{settings.model}")
        self._api = EmbeddingApi(settings, url)
        self._none = asyncio.run(self._api.vectors(["ready"], queries=True))[0][:0]  # also proves that the API answers

    async def embed(self, texts: Sequence[str], *, queries: bool = False) -> Vectors:
        chunks = await self._api.vectors(self._prefixes.before(texts, queries=queries), queries=queries)
        if any(each.shape[1] != self._none.shape[1] for each in chunks):
            raise Unavailable("The embedding API has changed the size of its vectors; check embedding.model.")
        return normalised(np.concatenate([self._none, *chunks]))


_loaded: dict[EmbeddingSettings, Embedder] = {}
_loading = threading.Lock()


async def load_embedder(settings: EmbeddingSettings, on_progress: OnProgress = lambda *_: None) -> Embedder:
    """The process's one embedder for these settings. Raises `Unavailable`, or `InvalidInput` for a broken folder.

    `on_progress` is called from another thread, and only if the model has to be downloaded.
    """
    if settings.model == NO_MODEL:
        raise InvalidInput(
            f"This needs an embedding model, and embedding.model is {NO_MODEL}.", field="embedding.model"
        )
    loaded: Future[Embedder] = Future()
    loaded.set_running_or_notify_cancel()

    def load() -> None:
        try:
            # Outside the lock, so that whoever else waits for a download learns that it is one.
            local = None if settings.url else locate(settings, on_progress)
            with _loading:
                if settings.url and settings not in _loaded:
                    _loaded[settings] = RemoteEmbedder(settings, settings.url)
                if local and settings not in _loaded:
                    _loaded[settings] = _local(settings, local)
            loaded.set_result(_loaded[settings])
        except Exception as error:
            loaded.set_exception(error)

    if settings in _loaded:
        return _loaded[settings]
    # Not an executor: Python waits for those at exit, and Ctrl-C must not wait for a download.
    threading.Thread(target=load, name="model-load", daemon=True).start()
    return await asyncio.wrap_future(loaded)


def _local(settings: EmbeddingSettings, model: LocalModel) -> LocalEmbedder:
    folder = model.folder
    try:
        at_once = max(1, min(os.cpu_count() or 1, MAX_BATCH_CORES) // settings.threads)
        encoder = _encoder(model, settings.threads)
        return LocalEmbedder(model.space, encoder, Prefixes.of(settings), batches_at_once=at_once)
    except Exception as error:  # onnxruntime and tokenizers raise bare `Exception`s
        advice = "; delete that folder to download it again" if folder.is_relative_to(cache_folder()) else ""
        raise Unavailable(f"The embedding model in {folder} cannot be loaded ({cause_of(error)}){advice}.") from error


def _encoder(model: LocalModel, threads: int) -> Encode:
    if model.file:
        from agent_reach.shared.models.onnx_encoder import OnnxEncoder

        return OnnxEncoder(model.folder, model.file, threads=threads).embed
    from fastembed import TextEmbedding

    folder = str(model.folder)
    listed = TextEmbedding(
        model.space, cache_dir=folder, specific_model_path=folder, threads=threads, enable_cpu_mem_arena=False
    )
    return partial(listed.embed, batch_size=1)
