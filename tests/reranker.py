"""Usage: reranker.py FOLDER. Writes a BERT cross-encoder's safetensors weights as an ONNX model."""

import json
import shutil
import sys
from pathlib import Path

import numpy
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

NAME = "cross-encoder/ms-marco-MiniLM-L6-v2"


def write_reranker(folder):
    weights = load_file(hf_hub_download(NAME, "model.safetensors"))
    config = json.loads(Path(hf_hub_download(NAME, "config.json")).read_bytes())
    heads, width = config["num_attention_heads"], config["hidden_size"]
    nodes, constants = [], []

    def op(kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else constant(each) for each in inputs]
        nodes.append(helper.make_node(kind, names, [f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value):
        array = numpy.asarray(value, numpy.float32 if isinstance(value, float) else None)
        constants.append(numpy_helper.from_array(array, f"c{len(constants)}"))
        return constants[-1].name

    def dense(x, name):
        return op("Add", op("MatMul", x, weights[f"{name}.weight"].T), weights[f"{name}.bias"])

    def normed(x, name):
        scale, shift = (weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return op("LayerNormalization", x, scale, shift, epsilon=config["layer_norm_eps"])

    def embedded(kind, ids):
        return op("Gather", weights[f"bert.embeddings.{kind}_embeddings.weight"], ids)

    def by_head(x, name, order):
        return op("Transpose", op("Reshape", dense(x, name), [0, 0, heads, -1]), perm=order)

    places = op("Range", 0, op("Gather", op("Shape", "input_ids"), 1), 1)
    x = op("Add", embedded("word", "input_ids"), embedded("token_type", "token_type_ids"))
    x = normed(op("Add", x, embedded("position", places)), "bert.embeddings")
    for layer in (f"bert.encoder.layer.{n}" for n in range(config["num_hidden_layers"])):
        query = by_head(x, f"{layer}.attention.self.query", [0, 2, 1, 3])
        key = by_head(x, f"{layer}.attention.self.key", [0, 2, 3, 1])
        value = by_head(x, f"{layer}.attention.self.value", [0, 2, 1, 3])
        attention = op("Softmax", op("Mul", op("MatMul", query, key), (width / heads) ** -0.5))
        mixed = op("Transpose", op("MatMul", attention, value), perm=[0, 2, 1, 3])
        mixed = dense(op("Reshape", mixed, [0, 0, width]), f"{layer}.attention.output.dense")
        x = normed(op("Add", x, mixed), f"{layer}.attention.output")
        wide = op("Gelu", dense(x, f"{layer}.intermediate.dense"))
        x = normed(op("Add", x, dense(wide, f"{layer}.output.dense")), f"{layer}.output")
    logits = dense(op("Tanh", dense(op("Gather", x, 0, axis=1), "bert.pooler.dense")), "classifier")
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"])
        for name in ("input_ids", "token_type_ids")
    ]
    output = helper.make_tensor_value_info(logits, TensorProto.FLOAT, [1, 1])
    graph = helper.make_graph(nodes, "reranker", inputs, [output], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(hf_hub_download(NAME, "tokenizer.json"), folder / "tokenizer.json")
    onnx.save(model, folder / "model.onnx")
    return folder


if __name__ == "__main__":
    write_reranker(Path(sys.argv[1]))
