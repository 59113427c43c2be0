"""Rebuilds icgan.zip: small random IC-GAN checkpoints, and the upstream model's images for them.

Needs torch, and a clone of facebookresearch/ic_gan on PYTHONPATH.
"""

import pathlib
import shutil
import tempfile

import numpy as np

# name: (side, attention's side, class-conditional, in PyTorch's zip format)
MODELS = {
    "plain64": (64, 32, False, True),
    "cc128": (128, 64, True, False),
    "plain256": (256, 64, False, True),
}


def main():
    import torch
    from BigGAN_PyTorch.BigGAN import Generator

    torch.manual_seed(0)
    root, random = pathlib.Path(tempfile.mkdtemp()), np.random.default_rng(0)
    for name, (side, attention, conditional, zipped) in MODELS.items():
        model = Generator(
            G_ch=4 if side == 128 else 2,
            dim_z=120,
            resolution=side,
            G_attn=str(attention),
            n_classes=5,
            shared_dim=6,
            shared_dim_feat=4,
            hier=True,
            SN_eps=1e-6,
            class_cond=conditional,
            instance_cond=True,
            skip_init=True,
            no_optim=True,
        ).eval()
        for key, tensor in model.state_dict().items():  # Two values each, so that they compress.
            coins = torch.randint(2, tensor.shape).float()
            positive = key.endswith(("stored_var", "gamma", "layer.0.gain", "layer.0.bias"))
            tensor.copy_(0.5 + coins if positive else (coins - 0.5) / 2)
        (folder := root / name).mkdir()
        options = {"_use_new_zipfile_serialization": zipped}
        torch.save(model.state_dict(), folder / "G_ema_best1.pth", **options)
        torch.save({}, folder / "G_ema_best0.pth", **options)
        for index, fid in enumerate((np.float64(30), np.float64(20))):
            record = {"best_FID": fid, "config": {"G_activation": torch.nn.ReLU()}}
            torch.save(record, folder / f"state_dict_best{index}.pth", **options)
        features = random.integers(2, size=(3, 2048)).astype(np.float32)
        stored = {"instance_features": features, "labels": np.array([4, 0, 2])}
        np.save(
            folder / "instance_features.npy", stored | {"image_path": np.array(["a"] * 3, object)}
        )
        noise = torch.randn(2, model.dim_z)
        unit = torch.nn.functional.normalize(torch.from_numpy(features[:2]))
        with torch.no_grad():
            images = model(noise, torch.tensor([4, 0]) if conditional else None, unit)
        every = side // 32 + 1  # An odd stride meets every phase of the doublings.
        sparse = images.permute(0, 2, 3, 1)[:, ::every, ::every]
        np.savez(folder / "expected.npz", noise=noise, images=sparse)
    shutil.make_archive(str(pathlib.Path(__file__).with_name("icgan")), "zip", root)


if __name__ == "__main__":
    main()
