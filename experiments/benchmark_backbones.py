"""Times a backbone's features against PyTorch and ONNX Runtime, side by side, in CPU seconds.

The peers need the `benchmark` extra. Pin the process to one core, as with `taskset -c 0`.
"""

import pathlib
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from absl import flags

from experiments import reporting
from vpntk_jax.data.batches import batch_size_for
from vpntk_jax.models.backbones import resnet
from vpntk_jax.models.backbones.built_in import BACKBONES
from vpntk_jax.models.backbones.loading import load_backbone
from vpntk_jax.models.backbones.origins import WEIGHTS, origin_of

NAMES = flags.DEFINE_list("backbones", "resnet18,dinov2_small", "Built-in backbones.")
INPUT_SIZE = flags.DEFINE_integer("input_size", 224, "Their input in pixels.")
ROUNDS = flags.DEFINE_integer("rounds", 7, "Each runner takes this many turns; its best counts.")
PEERS = flags.DEFINE_list(
    "peers", "torch_float32,torch_bfloat16,onnx_float32,onnx_int8", "Those to compare with."
)

Runner = Callable[[], np.ndarray]


def original_model(name: str) -> Any:
    """In transformers, with the same weights."""
    import torch
    import transformers

    entry = BACKBONES[name]
    own = entry.architecture
    if not isinstance(own, resnet.Architecture):
        return transformers.AutoModel.from_pretrained(entry.repository, revision=entry.revision)
    kind = "bottleneck" if own.bottleneck else "basic"
    config = transformers.ResNetConfig(
        depths=list(own.depths), hidden_sizes=list(own.widths), layer_type=kind
    )
    model, tensors = transformers.ResNetModel(config), {}
    for key, value in safetensors.numpy.load_file(origin_of(name, None).file(WEIGHTS)).items():
        layer, part = key.rsplit(".", 1)
        if layer != resnet.TIMM.head:
            tensors[f"{renamed(layer)}.{part}"] = torch.from_numpy(value)
    model.load_state_dict(tensors)
    return model.to(memory_format=torch.channels_last)  # The faster layout.


def renamed(layer: str) -> str:
    """From timm's name for a ResNet's layer to transformers'."""
    old, new = resnet.TIMM, resnet.TRANSFORMERS
    if layer in old.stem:
        return new.stem[old.stem.index(layer)]
    stage, index, part = layer.removeprefix("layer").split(".", 2)
    if part in old.shortcut:
        part = new.shortcut[old.shortcut.index(part)]
    else:
        part = new.path[part.startswith("bn")].format(int(part[-1]) - 1)
    return f"{new.block.format(int(stage) - 1, index)}.{part}"


def peers(name: str, inputs: np.ndarray, folder: pathlib.Path) -> Iterator[tuple[str, Runner]]:
    import copy

    import torch

    class Features(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = original_model(name)

        def forward(self, batch: Any) -> Any:
            last = self.model(batch).last_hidden_state
            return last.mean((2, 3)) if last.ndim == 4 else last[:, 0]

    def in_torch(dtype: Any) -> Runner:
        own, given = copy.deepcopy(model).to(dtype), batch.to(dtype)
        return torch.inference_mode()(lambda: own(given).float().numpy())

    model, batch = Features().eval(), torch.from_numpy(inputs).permute(0, 3, 1, 2)
    path = folder / "float32.onnx"
    if any(peer.startswith("onnx") for peer in PEERS.value):
        torch.onnx.export(model, (batch,), path, input_names=["images"], dynamo=False)
    for peer in PEERS.value:
        library, precision = peer.split("_")
        if library == "torch":
            yield peer, in_torch(getattr(torch, precision))
        else:
            yield peer, in_onnxruntime(path, {"images": batch.contiguous().numpy()}, precision)


def in_onnxruntime(path: pathlib.Path, feed: dict[str, np.ndarray], precision: str) -> Runner:
    import onnxruntime
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):
        feeds = iter([feed])

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.feeds, None)

    if precision == "int8":  # Each family in the way that ONNX Runtime's manual advises.
        source, path = path, path.with_name("int8.onnx")
        if "resnet" in path.parent.name:
            unsigned = quantization.QuantType.QUInt8
            quantization.quantize_static(
                source, path, Calibration(), per_channel=True, activation_type=unsigned
            )
        else:
            quantization.quantize_dynamic(source, path, ["MatMul"], per_channel=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Its idle threads spin, which would count against it.
    session = onnxruntime.InferenceSession(path, options)
    return lambda: session.run(None, feed)[0]


def compare(name: str) -> Iterator[reporting.Row]:
    size, random = INPUT_SIZE.value, np.random.default_rng(reporting.SEED.value)
    coarse = random.uniform(-1, 1, (batch_size_for(size), 14, 14, 3)).astype(np.float32)
    images = np.asarray(jax.image.resize(coarse, (len(coarse), size, size, 3), "bilinear"))
    backbone, features = load_backbone(name, size)[0], jax.jit(lambda b, x: b.features(x))
    runners: dict[str, Runner] = {"ours": lambda: np.asarray(features(backbone, images))}
    if PEERS.value:
        inputs = np.array(BACKBONES[name].architecture.scaling(jax.device_put(images), size))
        with tempfile.TemporaryDirectory(suffix=name) as folder:
            runners.update(peers(name, inputs, pathlib.Path(folder)))
    outputs = {runner: run() for runner, run in runners.items()}
    seconds = dict.fromkeys(runners, np.inf)
    for _ in range(ROUNDS.value):
        for runner, run in runners.items():
            start = time.process_time()
            run()
            seconds[runner] = min(seconds[runner], time.process_time() - start)
    ours = outputs["ours"]
    for runner, output in outputs.items():
        yield {
            "backbone": name,
            "runner": runner,
            "CPU ms an image": 1000 * seconds[runner] / len(images),
            "ours / its": seconds["ours"] / seconds[runner],
            "relative distance from ours": float(
                np.linalg.norm(output - ours) / np.linalg.norm(ours)
            ),
        }


def main() -> None:
    rows = [row for name in NAMES.value for row in compare(name)]
    reporting.write_table("benchmark_backbones", rows)


if __name__ == "__main__":
    reporting.run(main)
