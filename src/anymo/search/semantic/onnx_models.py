"""Small ONNX models, from a folder or from Hugging Face."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from anymo.errors import MissingExtraError, ModelError
from anymo.search.semantic.protocols import SCALE

# Both report to their makers unless told otherwise, and read this when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
try:
    import numpy
    import onnxruntime
    import tokenizers
except ImportError:
    raise MissingExtraError("semantic") from None

Result = TypeVar("Result")
_WEIGHTS, _TOKENIZER = (
    ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx"),
    "tokenizer.json",
)
_MOST_TOKENS, _MOST_CHARACTERS = 256, 2000


def files_of(name: str, root: Path, *, download: bool) -> tuple[Path, Path]:
    """A model's weights and tokenizer. The network is used only if they are not here yet."""
    if (folder := root / os.path.expanduser(name)).is_dir() or name.startswith(("/", ".", "~")):
        weights = next((folder / file for file in _WEIGHTS if (folder / file).is_file()), None)
        if not (weights and (folder / _TOKENIZER).is_file()):
            raise ModelError(f"{name} is not a folder with model.onnx and {_TOKENIZER}")
        return weights, folder / _TOKENIZER
    try:
        import huggingface_hub as hub
    except ImportError:
        raise MissingExtraError("semantic") from None

    def cached(*files: str) -> Path | None:
        found = (hub.try_to_load_from_cache(name, file) for file in files)
        return next((Path(path) for path in found if isinstance(path, str)), None)

    try:
        if download and not (cached(*_WEIGHTS) and cached(_TOKENIZER)):
            logging.getLogger("anymo").warning("Downloading %s from Hugging Face, once.", name)
            # Without a network this fails at once, where a download would retry for a while.
            hub.get_hf_file_metadata(hub.hf_hub_url(name, _TOKENIZER), timeout=10)
            hub.hf_hub_download(name, _TOKENIZER)
            for file in _WEIGHTS:
                with contextlib.suppress(Exception):  # A model has one of them.
                    hub.hf_hub_download(name, file)
                    break
        weights, tokenizer = cached(*_WEIGHTS), cached(_TOKENIZER)
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        reason = str(error).strip().partition("\n")[0][:100] or type(error).__name__
        raise ModelError(f"{name} could not be downloaded: {reason.rstrip('.')}") from error
    if not (weights and tokenizer):
        raise ModelError(
            f"{name} gave no ONNX file"
            if download
            else f"{name} is not downloaded; `anymo index` does that"
        )
    return weights, tokenizer


class _Model:
    def __init__(self, name: str, weights: Path, tokenizer: Path) -> None:
        self._name = name
        try:
            graph, vocabulary = weights.read_bytes(), tokenizer.read_bytes()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 4
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
            self._tokenizer = tokenizers.Tokenizer.from_str(vocabulary.decode()).compile()
        except Exception as error:  # Neither library has a base class for its errors.
            raise ModelError(f"{name} is damaged, or is not an ONNX model") from error
        self.fingerprint = (
            hashlib.sha256(graph).digest()[:8] + hashlib.sha256(vocabulary).digest()[:8]
        )

    def _each(self, work: Callable[[str], Result], texts: Sequence[str]) -> list[Result]:
        # One text at a time: in a batch, its result would depend on its neighbours.
        if len(texts) < 2:
            return [*map(work, texts)]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
            return [*threads.map(work, texts)]

    def _run(self, *texts: str) -> Any:
        cut = [text[:_MOST_CHARACTERS].encode("utf-8", "replace").decode() for text in texts]
        try:
            tokens = self._tokenizer.encode(
                cut if cut[1:] else cut[0],
                padding=None,
                truncation=tokenizers.Truncation(_MOST_TOKENS),
            )
            known = {
                "input_ids": tokens.ids,
                "attention_mask": tokens.attention_mask,
                "token_type_ids": tokens.type_ids,
            }
            names = [each.name for each in self._session.get_inputs()]
            inputs = {name: numpy.array([known[name]], numpy.int64) for name in names}
            return self._session.run(None, inputs)[0][0]
        except Exception as error:
            raise ModelError(f"{self._name} does not run as a text model") from error


class Embedder(_Model):
    def embed(self, texts: Sequence[str]) -> list[bytes]:
        return self._each(self._vector, texts)

    def _vector(self, text: str) -> bytes:
        vector = output.mean(axis=0) if (output := self._run(text)).ndim > 1 else output
        if vector.size < 8:
            raise ModelError(f"{self._name} is not an embedding model")
        scaled = vector * (SCALE / (numpy.linalg.norm(vector) or 1))
        return bytes(scaled.round().clip(-127, 127).astype(numpy.int8))


class CrossEncoder(_Model):
    def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        logits = self._each(lambda text: self._run(query, text), texts)
        if any(logit.size != 1 for logit in logits):
            raise ModelError(f"{self._name} is not a reranker")
        # Flatter than a probability, which would be 0 for all but the surest answers.
        return [float(1 + numpy.tanh(logit.item() / 8)) / 2 for logit in logits]


def cosines(query: bytes, vectors: bytes) -> list[float]:
    asked = numpy.frombuffer(query, numpy.int8).astype(numpy.float32)
    matrix = numpy.frombuffer(vectors, numpy.int8).reshape(-1, len(query))
    return list((matrix.astype(numpy.float32) @ asked / SCALE**2).tolist())
