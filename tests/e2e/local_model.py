"""Builds a GGUF file of SmolLM2-135M-Instruct, which llama.cpp's package has no converter for."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 - lets numpy hold bfloat16.
import numpy
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def convert(target):
    wanted = ["config.json", "tokenizer.json", "model.safetensors"]
    source = Path(snapshot_download(MODEL, allow_patterns=wanted))
    config, tokenizer = (json.loads((source / name).read_text("utf-8")) for name in wanted[:2])
    heads, shared_heads = config["num_attention_heads"], config["num_key_value_heads"]

    out = gguf.GGUFWriter(target, "llama")
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads)
    out.add_head_count_kv(shared_heads)
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(config["hidden_size"] // heads)

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    merges = tokenizer["model"]["merges"]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([3 if token in special else 1 for token in tokens])
    out.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    out.add_bos_token_id(1)
    out.add_eos_token_id(2)
    out.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(source / "model.safetensors").items():
        # llama.cpp pairs the rotary dimensions of a head, where transformers splits them in halves.
        if count := {"q_proj": heads, "k_proj": shared_heads}.get(name.split(".")[-2]):
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        precision = numpy.float16 if weights.ndim == 2 else numpy.float32
        out.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights.astype(precision))
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    convert(f"{sys.argv[1]}.part")
    Path(f"{sys.argv[1]}.part").replace(sys.argv[1])
