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
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
try:
    import numpy
    import onnxruntime
    import tokenizers
except ImportError:
    raise MissingExtraError("semantic") from None

Result = TypeVar("Result")
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_MOST_TOKENS = 256
_MOST_CHARACTERS = 2000


def files_of(name: str, root: Path, *, download: bool) -> tuple[Path, Path]:
    """Return a model's weights and tokenizer. The network is used only if they are not here."""
    folder = root / os.path.expanduser(name)
    if folder.is_dir() or name.startswith(("/", ".", "~")):
        return _files_in_folder(name, folder)
    return _files_from_hub(name, download=download)


def _files_in_folder(name: str, folder: Path) -> tuple[Path, Path]:
    tokenizer = folder / _TOKENIZER
    for file in _WEIGHTS:
        if (folder / file).is_file() and tokenizer.is_file():
            return folder / file, tokenizer
    raise ModelError(f"{name} is not a folder with model.onnx and {_TOKENIZER}")


def _files_from_hub(name: str, *, download: bool) -> tuple[Path, Path]:
    try:
        import huggingface_hub as hub
    except ImportError:
        raise MissingExtraError("semantic") from None
    try:
        files = _downloaded_files(hub, name)
        if download and not files:
            _download(hub, name)
            files = _downloaded_files(hub, name)
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        first_line = str(error).strip().partition("\n")[0]
        reason = first_line[:100] or type(error).__name__
        raise ModelError(f"{name} could not be downloaded: {reason.rstrip('.')}") from error
    if files:
        return files
    if download:
        raise ModelError(f"{name} has no ONNX file that could be downloaded")
    raise ModelError(f"{name} is not downloaded; run `anymo index` to get it")


def _downloaded_files(hub: Any, name: str) -> tuple[Path, Path] | None:
    tokenizer = hub.try_to_load_from_cache(name, _TOKENIZER)
    for file in _WEIGHTS:
        weights = hub.try_to_load_from_cache(name, file)
        if isinstance(weights, str) and isinstance(tokenizer, str):
            return Path(weights), Path(tokenizer)
    return None


def _download(hub: Any, name: str) -> None:
    logging.getLogger("anymo").warning("Downloading %s from Hugging Face, once.", name)
    # Without a network this fails at once, where a download would retry for a while.
    hub.get_hf_file_metadata(hub.hf_hub_url(name, _TOKENIZER), timeout=10)
    hub.hf_hub_download(name, _TOKENIZER)
    for file in _WEIGHTS:
        with contextlib.suppress(Exception):  # A model has only some of them.
            hub.hf_hub_download(name, file)
            return


class _Model:
    def __init__(self, name: str, weights: Path, tokenizer: Path) -> None:
        self._name = name
        try:
            graph = weights.read_bytes()
            vocabulary = tokenizer.read_bytes()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            options.log_severity_level = 4  # Fatal errors only.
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
            return list(map(work, texts))
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
            return list(threads.map(work, texts))

    def _run(self, *texts: str) -> Any:
        cut = [text[:_MOST_CHARACTERS].encode("utf-8", "replace").decode() for text in texts]
        try:
            tokens = self._tokenizer.encode(
                cut if len(cut) > 1 else cut[0],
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
    """An ONNX model that turns texts into vectors."""

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        """Return each text's unit vector times SCALE, as signed bytes."""
        return self._each(self._vector, texts)

    def _vector(self, text: str) -> bytes:
        output = self._run(text)
        vector = output.mean(axis=0) if output.ndim > 1 else output  # Some give one per token.
        if vector.size < 8:
            raise ModelError(f"{self._name} is not an embedding model")
        scaled = vector * (SCALE / (numpy.linalg.norm(vector) or 1))
        return bytes(scaled.round().clip(-127, 127).astype(numpy.int8))


class CrossEncoder(_Model):
    """An ONNX model that reranks, by reading the query and a text together."""

    def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return how well each text answers the query, from 0 to 1."""
        logits = self._each(lambda text: self._run(query, text), texts)
        if any(logit.size != 1 for logit in logits):
            raise ModelError(f"{self._name} is not a reranker")
        # Flatter than a probability, which would be 0 for all but the surest answers.
        return [float(1 + numpy.tanh(logit.item() / 8)) / 2 for logit in logits]


def cosines(query: bytes, vectors: bytes) -> list[float]:
    """Return the cosine of the query's vector with each of the vectors laid end to end."""
    asked = numpy.frombuffer(query, numpy.int8).astype(numpy.float32)
    matrix = numpy.frombuffer(vectors, numpy.int8).reshape(-1, len(query))
    return list((matrix.astype(numpy.float32) @ asked / SCALE**2).tolist())
