"""Usage: recall_mem0.py FOLDER WEIGHTS KIND < work. Adds and searches, and prints what that gave.

KIND is `vectors`, which is what a plain install of mem0 does, or `hybrid`, which adds its BM25.
"""

import json
import sys
import time
from pathlib import Path

from fastembed import SparseTextEmbedding, TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from mem0 import Memory
from mem0.utils import spacy_models

MODEL, DIMENSIONS = "Xenova/all-MiniLM-L6-v2", 384


def opened(folder: Path, weights: Path, is_hybrid: bool) -> Memory:
    TextEmbedding.add_custom_model(
        MODEL,
        pooling=PoolingType.MEAN,
        normalization=True,
        sources=ModelSource(hf=MODEL),
        dim=DIMENSIONS,
        model_file=f"onnx/{weights.name}",
    )
    store = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": DIMENSIONS}
    memory = Memory.from_config(
        {
            "embedder": {"provider": "fastembed", "config": {"model": MODEL}},
            "vector_store": {"provider": "qdrant", "config": store},
            "llm": {"provider": "openai", "config": {"api_key": "unused"}},  # Never asked.
            "history_db_path": str(folder / "history.db"),
        }
    )
    # Where a part fails to load, mem0 goes on without it. So each is set or checked here.
    if is_hybrid:
        assert spacy_models.get_nlp_lemma() and spacy_models.get_nlp_full()
        # The "model" is only lists of stop words, and spaCy has already removed those.
        bm25 = SparseTextEmbedding("Qdrant/bm25", specific_model_path=str(folder))
        memory.vector_store._bm25_encoder = bm25
    else:
        sys.modules["spacy"] = None
        memory.vector_store._bm25_encoder = False
    memory.embedding_model.embed("Loading the model is not timed.")
    return memory


def main() -> None:
    folder, weights, kind = sys.argv[1:]
    work = json.load(sys.stdin)
    memory = opened(Path(folder), Path(weights), kind == "hybrid")
    turn_of = {}
    started = time.perf_counter()
    for user, turns in work["sessions"]:
        said = [{"role": "user", "content": text} for _, text in turns]
        added = memory.add(said, user_id=user, infer=False)["results"]
        turn_of |= {each["id"]: id for each, (id, _) in zip(added, turns, strict=True)}
    adding = time.perf_counter() - started

    found = []
    started = time.perf_counter()
    for user, text in work["questions"]:
        hits = memory.search(text, filters={"user_id": user}, top_k=10, threshold=0.0)["results"]
        found.append([turn_of[hit["id"]] for hit in hits])
    searching = time.perf_counter() - started
    memory.vector_store.client.close()
    memory.close()
    print(json.dumps({"adding": adding, "searching": searching, "found": found}))


if __name__ == "__main__":
    main()
