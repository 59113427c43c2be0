"""DP-SGD on a linear head in Opacus, for its benchmark."""

import numpy as np
import opacus
import torch

from experiments.feature_files import Labelled
from experiments.trials import DELTA


class _Batches(torch.utils.data.TensorDataset):
    """Slices a whole batch at once, so that the time is not that of a slow loader."""

    def __getitems__(self, rows: list[int]) -> tuple[torch.Tensor, ...]:
        return self[torch.tensor(rows, dtype=torch.long)]


def opacus_weights(
    training: Labelled, epsilon: float, *, passes: int, step_size: float, batch_size: int, mode: str
) -> np.ndarray:
    model = torch.nn.Linear(training.features.shape[1], int(training.labels.max()) + 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    data = _Batches(torch.from_numpy(training.features), torch.from_numpy(training.labels).long())
    criterion = torch.nn.CrossEntropyLoss()
    private, optimiser, *rest, loader = opacus.PrivacyEngine().make_private_with_epsilon(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), step_size, momentum=0.9),
        criterion=criterion,
        data_loader=torch.utils.data.DataLoader(data, batch_size, collate_fn=tuple),
        target_epsilon=epsilon,
        target_delta=DELTA,
        epochs=passes,
        max_grad_norm=1.0,
        grad_sample_mode=mode,
        epsilon_tolerance=epsilon / 100,
    )
    loss = rest[0] if rest else criterion
    for _ in range(passes):
        for features, labels in loader:
            optimiser.zero_grad()
            loss(private(features), labels).backward()
            optimiser.step()
    return model.weight.detach().numpy()
