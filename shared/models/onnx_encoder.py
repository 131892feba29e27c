"""A sentence encoder in an ONNX file, whose vector for a text is the mean over its tokens.

fastembed gives the same vectors, but importing it costs each start a third of a second and 25 MB.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from agent_reach.shared.contracts import wire


class OnnxEncoder:
    def __init__(self, folder: Path, file: str, *, threads: int) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read as it is imported
        import onnxruntime  # type: ignore[import-untyped]

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = threads
        options.enable_cpu_mem_arena = False  # it would keep the memory of the longest text for ever
        self._model = onnxruntime.InferenceSession(str(folder / file), options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._model.get_inputs()]
        self._tokenizer = _tokenizer_in(folder)

    def embed(self, documents: Sequence[str]) -> Iterator[NDArray[np.float64]]:
        for text in documents:
            ids = np.array([self._tokenizer.encode(text).ids], np.int64)
            given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            by_token = self._model.run(None, {name: given[name] for name in self._inputs})[0][0]
            yield by_token.mean(axis=0, dtype=np.float64)


def _tokenizer_in(folder: Path) -> Tokenizer:
    config = wire.load_json((folder / "tokenizer_config.json").read_bytes())
    # Where the length is unknown, transformers writes 1e30, and some repositories 0 or null.
    stated = (config.get(name) for name in ("model_max_length", "max_length"))
    if not (lengths := [each for each in stated if isinstance(each, int) and 0 < each <= sys.maxsize]):
        raise ValueError("its tokenizer_config.json has no usable model_max_length")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    side = config.get("truncation_side") or (tokenizer.truncation or {}).get("direction", "right")
    tokenizer.enable_truncation(min(lengths), direction=side)
    tokenizer.no_padding()
    return tokenizer
