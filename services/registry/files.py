"""The catalog files that the operator names."""

from collections.abc import Iterable
from pathlib import Path

from agent_reach.shared.capability import Capability, CatalogFile
from agent_reach.shared.errors import InvalidInput
from agent_reach.shared.files import load_file

SUFFIXES = {".yaml", ".yml", ".json"}


def read_catalogs(paths: Iterable[Path]) -> dict[str, list[Capability]]:
    """Each file's capabilities, by its absolute path. Raises `InvalidInput` unless all of them are sound."""
    catalogs: dict[str, list[Capability]] = {}
    declared_in: dict[str, Path] = {}
    for file in (file for path in paths for file in _files(path)):
        if str(file.resolve()) in catalogs:
            continue
        capabilities = catalogs[str(file.resolve())] = load_file(file, CatalogFile).capabilities
        for capability in capabilities:
            if (first := declared_in.setdefault(capability.name, file)) != file:
                raise InvalidInput(f'"{capability.name}" is defined in both {first} and {file}.')
    return catalogs


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(each for each in path.iterdir() if each.suffix.lower() in SUFFIXES and each.name[0] != ".")
    if not files:
        raise InvalidInput(f"The folder {path} holds no .yaml, .yml or .json file.")
    return files
