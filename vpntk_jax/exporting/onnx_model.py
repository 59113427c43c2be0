"""A classifier as one ONNX model, from pixels to probabilities. It needs the `onnx` extra."""

import importlib.metadata
import json
import logging
import pathlib

import jax
import jax.numpy as jnp
import jax2onnx
import numpy as np
import onnx

from vpntk_jax.classifier.head import compiled_inputs
from vpntk_jax.errors import InputError
from vpntk_jax.files.classifier import Classifier
from vpntk_jax.models.backbones.base import Backbone, BackboneIdentity
from vpntk_jax.models.backbones.built_in import terms_of
from vpntk_jax.runtime import devices

PRODUCER = "vpntk-jax"

_OPSET, _IR_VERSION = 21, 10  # What onnxruntime has read since 1.18.


def onnx_bytes(classifier: Classifier, backbone: Backbone, identity: BackboneIdentity) -> bytes:
    if sum(leaf.nbytes for leaf in jax.tree.leaves(backbone)) > onnx.checker.MAXIMUM_PROTOBUF:
        raise InputError(f"{identity.name} is past the 2 GB that one ONNX file can hold")
    head, side = classifier.head, identity.input_size

    def probabilities(pixels: jax.Array) -> jax.Array:
        features = backbone.features(pixels.astype(jnp.float32) / 127.5 - 1)
        logits = compiled_inputs(head.preprocessing, features) @ head.weights.T.astype(np.float32)
        return jax.nn.sigmoid(logits) if head.multi_label else jax.nn.softmax(logits)

    logging.getLogger("onnx_ir").setLevel(logging.ERROR)  # It warns of every untyped shape.
    with devices.own_settings():
        model = jax2onnx.to_onnx(
            probabilities,
            [jax.ShapeDtypeStruct(("batch", side, side, 3), np.uint8)],
            model_name="classifier",
            opset=_OPSET,
            input_names=["pixels"],
            output_names=["probabilities"],
        )
    model.ir_version = _IR_VERSION
    model.producer_name, model.producer_version = PRODUCER, importlib.metadata.version(PRODUCER)
    onnx.helper.set_model_props(model, _metadata(classifier, identity))
    return model.SerializeToString()


def _metadata(classifier: Classifier, identity: BackboneIdentity) -> dict[str, str]:
    name = pathlib.Path(identity.name)
    return {
        "classes": json.dumps(classifier.classes, ensure_ascii=False),
        "multi_label": json.dumps(classifier.multi_label),
        "guarantee": str(classifier.privacy),
        "privacy": json.dumps(classifier.privacy.to_json()),
        "input_size": str(identity.input_size),
        "preparation": json.dumps(classifier.preparation.to_json()),
        "preparation_text": str(classifier.preparation),
        "backbone": name.name if name.is_absolute() else identity.name,
        "backbone_sha256": identity.sha256,
        "backbone_terms": terms_of(identity),
    }
