"""A classifier as one ONNX model, from pixels to its answers. It needs the `onnx` extra."""

import importlib.metadata
import logging

import jax
import jax.numpy as jnp
import jax2onnx
import numpy as np
import onnx

from vpntk_jax.classifier import novelty
from vpntk_jax.classifier.descriptors import describe
from vpntk_jax.classifier.extractor import Extractor
from vpntk_jax.classifier.head import Head
from vpntk_jax.errors import InputError
from vpntk_jax.runtime import devices

_OPSET, _IR_VERSION = 21, 10  # What onnxruntime has read since 1.18.


def onnx_bytes(extractor: Extractor, head: Head, producer: str, metadata: dict[str, str]) -> bytes:
    backbone, side = extractor.backbone, extractor.known.input_size
    if sum(leaf.nbytes for leaf in jax.tree.leaves(backbone)) > onnx.checker.MAXIMUM_PROTOBUF:
        raise InputError(f"{extractor.known.name} is past the 2 GB that one ONNX file can hold")
    names = ["probabilities", "decisions", "novelty"][: 2 + novelty.has_limit(head.preprocessing)]

    def outputs(pixels: jax.Array) -> tuple[jax.Array, ...]:
        features = describe(extractor.descriptor, backbone, pixels.astype(jnp.float32) / 127.5 - 1)
        probabilities = head.compiled_probabilities(features)
        answers = probabilities, jnp.asarray(head.decisions(probabilities))
        if "novelty" in names:
            return *answers, novelty.compiled_novelty(head.preprocessing, features)
        return answers

    logging.getLogger("onnx_ir").setLevel(logging.ERROR)  # It warns of every untyped shape.
    with devices.own_settings():
        model = jax2onnx.to_onnx(
            outputs,
            [jax.ShapeDtypeStruct(("batch", side, side, 3), np.uint8)],
            model_name="classifier",
            opset=_OPSET,
            input_names=["pixels"],
            output_names=names,
        )
    model.ir_version = _IR_VERSION
    model.producer_name, model.producer_version = producer, importlib.metadata.version(producer)
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()
