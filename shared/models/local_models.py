"""From the setting `embedding.model` to a model's folder on this machine."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_reach.shared.contracts.errors import InvalidInput, Unavailable
from agent_reach.shared.models.model_files import OnProgress, cause_of, download, downloading, folder_of, holds
from agent_reach.shared.settings.routing import DEFAULT_MODEL, MULTILINGUAL, EmbeddingSettings

MULTILINGUAL_REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_SAFETENSORS = "model.safetensors"
_CONVERTED = "onnx/model_quantized.onnx"  # the default `model_file`, so that a copy of the folder serves as a model


@dataclass(frozen=True)
class LocalModel:
    folder: Path
    space: str  # names its vectors
    file: str | None  # None for a model that fastembed lists, under the name in `space`


def locate(settings: EmbeddingSettings, on_progress: OnProgress) -> LocalModel:
    """Blocks. It downloads what is missing, and touches no network once that is there."""
    name, file, timeout_s = settings.model, settings.model_file, settings.timeout_s
    if name == MULTILINGUAL:
        return _converted(MULTILINGUAL_REPOSITORY, timeout_s, on_progress)
    listed = None if name == DEFAULT_MODEL else _listed_by_fastembed(name)
    if listed and file != _SAFETENSORS:
        repository, weights = listed["sources"]["hf"] or name, [*listed["additional_files"], listed["model_file"]]
        # fastembed lists another export of this one, which stays in use only where it has been downloaded.
        if listed["model"] == MULTILINGUAL_REPOSITORY and not holds(folder_of(repository), weights):
            return _converted(MULTILINGUAL_REPOSITORY, timeout_s, on_progress)
        return LocalModel(_downloaded(repository, weights, timeout_s, on_progress), listed["model"], None)
    folder = Path(name).expanduser()
    if folder.is_dir() or folder.is_absolute() or name.startswith("."):
        return _in_folder(folder, file)
    if file == _SAFETENSORS:
        return _converted(name, timeout_s, on_progress)
    return LocalModel(_downloaded(name, [file], timeout_s, on_progress), f"{name}:{file}", file)


def _listed_by_fastembed(name: str) -> dict[str, Any] | None:
    from fastembed import TextEmbedding

    return {each["model"].lower(): each for each in TextEmbedding.list_supported_models()}.get(name.lower())


def _in_folder(folder: Path, file: str) -> LocalModel:
    if not (weights := folder / file).is_file():
        message = f"The embedding model {weights} does not exist; check embedding.model and embedding.model_file."
        raise InvalidInput(message, field="embedding.model")
    with weights.open("rb") as opened:  # by content: replicas may keep it at different paths, and a path may be reused
        return LocalModel(folder, f"sha256:{hashlib.file_digest(opened, 'sha256').hexdigest()[:16]}", file)


def _downloaded(repository: str, weights: list[str], timeout_s: float, on_progress: OnProgress) -> Path:
    if not holds(folder := folder_of(repository), weights):
        with downloading(repository, folder, on_progress):
            download(repository, weights, folder, timeout_s, on_progress)
    return folder


def _converted(repository: str, timeout_s: float, on_progress: OnProgress) -> LocalModel:
    if not holds(folder := folder_of(f"{repository}/converted"), [_CONVERTED]):
        with downloading(repository, folder, on_progress):
            if not holds(folder, [_CONVERTED]):  # or another process has made it meanwhile
                download(repository, [_SAFETENSORS], folder, timeout_s, on_progress)
                _convert(folder)
    return LocalModel(folder, f"{repository}:{_SAFETENSORS}", _CONVERTED)


def _convert(folder: Path) -> None:
    from agent_reach.shared.models.bert_to_onnx import convert

    try:
        convert(folder / _SAFETENSORS, folder / "config.json", folder / _CONVERTED)
    except Exception as error:  # safetensors raises its own
        raise Unavailable(f"The embedding model in {folder} cannot be converted ({cause_of(error)}).") from error
    (folder / _SAFETENSORS).unlink()
