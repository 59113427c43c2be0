"""A classifier for other runtimes."""

import json

from vpntk_jax.errors import InputError
from vpntk_jax.files.classifier import Classifier
from vpntk_jax.models.backbones.built_in import terms_of

PRODUCER = "vpntk-jax"


def to_onnx(model: Classifier) -> bytes:
    """One ONNX file with the scaling, the backbone and the head; see docs/export.md."""
    if (identity := model.backbone) is None:
        raise InputError(
            "the classifier is for a user's own features, from an unknown backbone, so it cannot "
            "take pixels; train on images, or on the file that `vpntk features` writes"
        )
    try:
        from vpntk_jax.classifier import onnx_model
    except ModuleNotFoundError as error:
        raise InputError(f"export needs {error.name}: pip install '.[onnx]'") from error
    point = model.operating_point
    metadata = {
        "classes": json.dumps(model.classes, ensure_ascii=False),
        "multi_label": json.dumps(model.multi_label),
        "balanced": json.dumps(model.head.balanced),
        "operating_point": json.dumps(point and vars(point), ensure_ascii=False),
        "guarantee": str(model.privacy),
        "privacy": json.dumps(model.privacy.to_json()),
        "input_size": str(identity.input_size),
        "preparation": json.dumps(model.preparation.to_json()),
        "preparation_text": str(model.preparation),
        "backbone": identity.name,
        "backbone_sha256": identity.sha256,
        "backbone_terms": terms_of(identity),
    }
    return onnx_model.onnx_bytes(model.extractor, model.head, PRODUCER, metadata)
