"""Text into vectors, by a local ONNX model or an OpenAI-compatible API."""

import asyncio
import hashlib
import json
import os
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput, Unavailable
from agent_reach.shared.models.model_files import cache_folder, fetch_model
from agent_reach.shared.settings.routing import EmbeddingSettings

if TYPE_CHECKING:
    from fastembed import TextEmbedding

Vectors = NDArray[np.float32]

MAX_CHARS = 4000  # more than a sentence encoder reads; a tokenizer would go through the rest before dropping it
MAX_BATCH_CORES = 4  # that a catalog is embedded on, unless `threads` is more


class Embedder(Protocol):
    @property
    def model(self) -> str:
        """Names the vector space: vectors can be compared only if this is equal."""

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each text. Raises `Unavailable` if a remote model does not answer."""


def normalised(vectors: NDArray[np.floating]) -> Vectors:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12), np.float32)


def _readable(text: str) -> str:
    # Tokenizers and JSON encoders refuse a lone surrogate, and some APIs an empty string.
    return text[:MAX_CHARS].encode(errors="replace").decode() or " "


class LocalEmbedder:
    """Single texts have a thread of their own, so that a query never waits behind a catalog."""

    _CHUNK = 16
    #: Queries that wait are answered this many at a time, so that their tasks share round trips from there on.
    _GROUP = 16

    def __init__(self, model: str, encoder: "TextEmbedding", *, batches_at_once: int) -> None:
        self.model = model
        self._encoder = encoder
        self._queries = ThreadPoolExecutor(1, "embed-query")
        self._batches = ThreadPoolExecutor(batches_at_once, "embed-batch")
        self._waiting: deque[tuple[str, Future[Vectors]]] = deque()
        self._none = self._encode([""])[:0]  # also proves that the model runs

    async def embed(self, texts: Sequence[str]) -> Vectors:
        run = asyncio.get_running_loop().run_in_executor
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
        # A quantised model scales by the whole batch, so a text's vector would depend on its neighbours.
        return normalised(np.array([*self._encoder.embed([*map(_readable, texts)], batch_size=1)]))


class RemoteEmbedder:
    _CHUNK = 10  # the smallest limit among the common providers
    _REPLY_BYTES = 4 * limits.MB

    def __init__(self, settings: EmbeddingSettings, url: str) -> None:
        import httpx

        self.model = f"api:{settings.model}"
        self._name = settings.model
        self._url = httpx.URL(url.rstrip("/") + "/embeddings")
        headers = {"Authorization": f"Bearer {settings.api_key.get_secret_value()}"} if settings.api_key else {}
        headers["Accept-Encoding"] = "identity"  # so that the limit on the bytes that arrive is a limit on memory
        # A blocking client in threads belongs to no event loop, so that the process can share it like a local model.
        self._client = httpx.Client(headers=headers, timeout=settings.timeout_s)
        self._queries = ThreadPoolExecutor(16, "embed-query")
        self._batches = ThreadPoolExecutor(4, "embed-batch")
        self._none = self._request(["ready"])[:0]

    async def embed(self, texts: Sequence[str]) -> Vectors:
        run = asyncio.get_running_loop().run_in_executor
        pool = self._queries if len(texts) == 1 else self._batches
        starts = range(0, len(texts), self._CHUNK)
        chunks = [await run(pool, self._request, texts[start : start + self._CHUNK]) for start in starts]
        return np.concatenate([self._none, *chunks])

    def _request(self, texts: Sequence[str]) -> Vectors:
        import httpx

        api = f"The embedding API at {self._url.copy_with(userinfo=b'')}"
        request, reply = {"model": self._name, "input": [*map(_readable, texts)]}, bytearray()
        try:
            with self._client.stream("POST", self._url, json=request) as response:
                for chunk in response.iter_raw():
                    reply += chunk
                    if len(reply) > self._REPLY_BYTES:
                        raise Unavailable(f"{api} answered with over {self._REPLY_BYTES:,} bytes.")
        except httpx.HTTPError as error:
            raise Unavailable(f"{api} cannot be reached ({error or type(error).__name__}).") from error
        if not response.is_success:
            raise Unavailable(f'{api} answered HTTP {response.status_code} for the model "{self._name}".')
        try:
            by_index = {row["index"]: row["embedding"] for row in json.loads(reply)["data"]}
            vectors = np.array([by_index[index] for index in range(len(texts))], np.float32)
            if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
                raise ValueError("not a matrix of numbers")
        except (ValueError, KeyError, TypeError) as error:
            raise Unavailable(f"{api} did not answer with one vector for each text.") from error
        return normalised(vectors)


_loaded: dict[EmbeddingSettings, Embedder] = {}
_loading = threading.Lock()


async def load_embedder(settings: EmbeddingSettings) -> Embedder:
    """The process's one embedder for these settings. Raises `Unavailable`, or `InvalidInput` for a broken folder."""
    loaded: Future[Embedder] = Future()
    loaded.set_running_or_notify_cancel()

    def load() -> None:
        try:
            with _loading:
                if settings not in _loaded:
                    _loaded[settings] = RemoteEmbedder(settings, settings.url) if settings.url else _local(settings)
            loaded.set_result(_loaded[settings])
        except Exception as error:
            loaded.set_exception(error)

    # Not an executor: Python waits for those at exit, and Ctrl-C must not wait for a download.
    threading.Thread(target=load, name="model-load", daemon=True).start()
    return await asyncio.wrap_future(loaded)


def _local(settings: EmbeddingSettings) -> LocalEmbedder:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    known = {each["model"].lower(): each for each in TextEmbedding.list_supported_models()}
    if listed := known.get(settings.model.lower()):
        name = space = listed["model"]
        weights = [*listed["additional_files"], listed["model_file"]]
        folder = fetch_model(listed["sources"]["hf"] or name, weights, timeout_s=settings.timeout_s)
    else:
        folder, space = _unlisted(settings)
        name = f"{settings.model}:{settings.model_file}"
        if name.lower() not in known:
            TextEmbedding.add_custom_model(
                name,
                pooling=PoolingType.MEAN,
                normalization=True,
                sources=ModelSource(hf=settings.model),
                dim=384,  # only describes: vectors have the size that the model gives them
                model_file=settings.model_file,
            )
    try:
        encoder = TextEmbedding(
            name,
            cache_dir=str(folder),
            specific_model_path=str(folder),
            threads=settings.threads,
            enable_cpu_mem_arena=False,  # it would keep the memory of the longest text for ever
        )
        cores = min(os.cpu_count() or 1, MAX_BATCH_CORES)
        return LocalEmbedder(space, encoder, batches_at_once=max(1, cores // settings.threads))
    except Exception as error:  # onnxruntime and tokenizers raise bare `Exception`s
        cause = str(error).strip().partition("\n")[0].rstrip(".")[:200]
        advice = "; delete that folder to download it again" if folder.is_relative_to(cache_folder()) else ""
        raise Unavailable(f"The embedding model in {folder} cannot be loaded ({cause}){advice}.") from error


def _unlisted(settings: EmbeddingSettings) -> tuple[Path, str]:
    """The folder of a model that fastembed does not list, and the name of its vector space."""
    folder = Path(settings.model).expanduser()
    if not (folder.is_dir() or folder.is_absolute() or settings.model.startswith(".")):
        folder = fetch_model(settings.model, [settings.model_file], timeout_s=settings.timeout_s)
        return folder, f"{settings.model}:{settings.model_file}"
    weights = folder / settings.model_file
    if not weights.is_file():
        message = f"The embedding model {weights} does not exist; check embedding.model and embedding.model_file."
        raise InvalidInput(message, field="embedding.model")
    with weights.open("rb") as file:  # by content: replicas may keep it at different paths, and a path may be reused
        return folder, f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
