"""A sentence model by its name on the Hugging Face Hub, or from a folder, run by ONNX Runtime."""

import json
import os
import threading
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError

# A name without an owner is looked up under these. The second publishes the first's models in ONNX.
_OWNERS = ("sentence-transformers", "Xenova")
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")
_MOST_TOKENS, _TOKENS_AT_ONCE, _MOST_CHARACTERS_PER_TOKEN = 512, 1024, 32
_POOLINGS = {"cls_token": lambda tokens: tokens[:, 0], "lasttoken": lambda tokens: tokens[:, -1]}
_LOADING = threading.Lock()


class SentenceModel(NamedTuple):
    session: Any
    tokenizer: Any
    most_tokens: int
    pooling: dict[str, Any]
    """As sentence-transformers describes it. The mean of the tokens is the default."""

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Vectors of length 1. Texts of equal length run together, so no time goes to padding."""
        longest = self.most_tokens * _MOST_CHARACTERS_PER_TOKEN
        tokens = [self.tokenizer.encode(text[:longest]).ids or [0] for text in texts]
        vectors: dict[int, np.ndarray] = {}
        for length, run in groupby(sorted(range(len(texts)), key=lambda k: len(tokens[k])), lambda k: len(tokens[k])):
            places, step = list(run), max(1, _TOKENS_AT_ONCE // length)
            for batch in (places[start : start + step] for start in range(0, len(places), step)):
                vectors.update(zip(batch, self._pooled(np.array([tokens[k] for k in batch], np.int64))))
        stacked = np.array([vectors[k] for k in range(len(texts))], np.float32)
        return stacked / np.linalg.norm(stacked, axis=1, keepdims=True).clip(1e-12)

    def _pooled(self, ids: np.ndarray) -> np.ndarray:
        offered = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        offered["position_ids"] = np.indices(ids.shape)[1]
        outputs = [output.name for output in self.session.get_outputs()]
        wanted = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        (hidden,) = self.session.run([wanted], {given.name: offered[given.name] for given in self.session.get_inputs()})
        if hidden.ndim == 2:
            return hidden
        modes = [pool for mode, pool in _POOLINGS.items() if self.pooling.get(f"pooling_mode_{mode}")]
        return modes[0](hidden) if modes else hidden.mean(axis=1)


def load_sentence_model(name: str) -> SentenceModel:
    """Once for each process."""
    with _LOADING:
        return _load(name)


@lru_cache(maxsize=1)
def _load(name: str) -> SentenceModel:
    if not all(map(find_spec, _LIBRARIES)):
        raise InputError(
            f'The encoder "{name}" needs an extra, on every worker: pip install "daskcomplexity[encoder]". '
            "Without an encoder, text needs none."
        )
    import onnxruntime
    from tokenizers import Tokenizer

    graph = next(filter(None, (_file(name, path) for path in _GRAPHS)), None)
    if not graph or not _file(name, "tokenizer.json"):
        raise InputError(
            f'The encoder "{name}" was not found as a folder or on the Hugging Face Hub, with the files '
            f"{_GRAPHS[0]} and tokenizer.json. Check the name and the workers' network, name a copy that has these "
            "files, or pass a callable such as SentenceTransformer(name).encode."
        )
    _file(name, f"{_GRAPHS[0]}_data")  # A large graph keeps its weights beside it.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    most_tokens = _settings(name, "sentence_bert_config.json").get("max_seq_length") or min(
        _settings(name, "tokenizer_config.json").get("model_max_length", _MOST_TOKENS), _MOST_TOKENS
    )
    truncation = {"max_length": most_tokens, "strategy": "LongestFirst", "direction": "Right", "stride": 0}
    described = _settings(name, "tokenizer.json") | {"padding": None, "truncation": truncation}
    tokenizer: Any = Tokenizer.from_str(json.dumps(described))
    if hasattr(tokenizer, "compile"):  # From version 1, only a compiled tokenizer can encode.
        tokenizer = tokenizer.compile()
    return SentenceModel(session, tokenizer, most_tokens, _settings(name, "1_Pooling/config.json"))


def _settings(name: str, path: str) -> dict[str, Any]:
    file = _file(name, path)
    return json.loads(Path(file).read_text("utf-8")) if file else {}


def _file(name: str, path: str) -> str | None:
    """Where one of the model's files lies on this machine, once it is downloaded. None if it cannot be had."""
    if os.path.isdir(name):
        return file if os.path.isfile(file := os.path.join(name, path)) else None
    from huggingface_hub import errors, hf_hub_download

    for repository in [name] if "/" in name else [f"{owner}/{name}" for owner in _OWNERS]:
        try:
            return hf_hub_download(repository, path)
        except (errors.EntryNotFoundError, errors.HfHubHTTPError, errors.HFValidationError):
            continue
    return None
