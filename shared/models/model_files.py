"""A model's files on disk: taken from the cache, or downloaded once."""

import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path

from agent_reach.shared.contracts.errors import Unavailable

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
_OPTIONAL_FILES = ("config.json", "special_tokens_map.json")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agent-reach" / "models"


def fetch_model(repository: str, weights: Sequence[str], *, timeout_s: float) -> Path:
    """The folder that holds the repository's tokenizer and `weights`. Blocks; touches no network once they are there.

    Raises `Unavailable` if the hub refuses, or sends nothing for `timeout_s`.
    """
    folder = cache_folder() / repository.replace("/", "--")
    needed = [*_TOKENIZER_FILES, *weights]
    if all((folder / name).is_file() for name in needed):  # the hub's client moves a file here only when it is whole
        return folder

    # The client retries for minutes and lets the environment override its timeouts, so we watch the bytes arrive.
    download: Future[None] = Future()
    arguments = (download, repository, needed, folder, timeout_s)
    threading.Thread(target=_download, args=arguments, name="model-download", daemon=True).start()
    size, grew_at = -1, time.monotonic()
    while not wait([download], timeout=0.2).done and time.monotonic() - grew_at < timeout_s:
        if size != (size := _bytes_in(folder)):
            grew_at = time.monotonic()
    if download.done() and download.exception() is None:
        return folder

    from huggingface_hub.constants import ENDPOINT

    error = download.exception() if download.done() else None
    raise Unavailable(
        f'The embedding model "{repository}" cannot be downloaded from {ENDPOINT} ({_cause(error, timeout_s)}); '
        "set HF_ENDPOINT to a mirror, or embedding.model to a folder that holds the model."
    ) from error


def _download(done: Future[None], repository: str, needed: Sequence[str], folder: Path, timeout_s: float) -> None:
    try:
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
        from huggingface_hub.errors import RemoteEntryNotFoundError

        # This one call does not retry, so a refusal is reported at once.
        get_hf_file_metadata(hf_hub_url(repository, needed[-1]), timeout=timeout_s * 2)
        for name in _OPTIONAL_FILES:
            with suppress(RemoteEntryNotFoundError):
                hf_hub_download(repository, name, local_dir=folder)
        for name in needed:
            hf_hub_download(repository, name, local_dir=folder)
        done.set_result(None)
    except Exception as error:  # the client raises its own errors, its HTTP library's, and OSError
        done.set_exception(error)


def _bytes_in(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # moved into place while we looked
            size += path.stat().st_size
    return size


def _cause(error: BaseException | None, timeout_s: float) -> str:
    if error is None:
        return f"nothing arrived for {timeout_s:g} s"
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"HTTP {status}"
    return str(error).strip().partition("\n")[0].rstrip(".")[:200] or type(error).__name__
