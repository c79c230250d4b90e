"""Batch operations on unpadded images."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import torch
from torch import Tensor


def group_indices(keys: Iterable[Hashable]) -> list[list[int]]:
    """Return the indices of each distinct key."""
    inds_by_key = defaultdict(list)
    for index, key in enumerate(keys):
        inds_by_key[key].append(index)
    return list(inds_by_key.values())


def map_batched(function: Callable[[Tensor], Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Apply a function of B×C×H×W to each input, with one call for all inputs of one shape."""
    outputs: dict[int, Tensor] = {}
    for inds in group_indices(tuple(map(int, views.shape[1:])) for views in inputs):
        group = [inputs[index] for index in inds]
        batch = group[0] if len(group) == 1 else torch.cat(group)
        result = function(batch.contiguous(memory_format=torch.channels_last))
        outputs.update(zip(inds, result.split([len(views) for views in group]), strict=True))
    return [outputs[index] for index in range(len(inputs))]


def average_losses(image_losses: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    """Return the mean over images of each loss."""
    return {
        name: torch.stack([losses[name] for losses in image_losses]).mean()
        for name in image_losses[0]
    }
