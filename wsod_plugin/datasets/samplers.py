"""A sampler whose epoch length is bounded."""

import math
from collections.abc import Iterator, Sized

import torch
from mmdet.registry import DATA_SAMPLERS
from mmengine.dataset import DefaultSampler


@DATA_SAMPLERS.register_module()
class BoundedEpochSampler(DefaultSampler):
    """Shuffles, and clamps the number of samples per epoch to [``at_least``, ``at_most``].

    A small data set is repeated within an epoch. A pass over a large one spans several epochs.
    """

    def __init__(
        self, dataset: Sized, at_least: int, at_most: int, seed: int | None = None
    ) -> None:
        super().__init__(dataset, shuffle=True, seed=seed)
        self.num_samples = math.ceil(min(max(len(dataset), at_least), at_most) / self.world_size)
        self.total_size = self.num_samples * self.world_size

    def __iter__(self) -> Iterator[int]:
        dataset_size = len(self.dataset)
        first_pass, offset = divmod(self.epoch * self.total_size, dataset_size)
        permutations = [
            torch.randperm(
                dataset_size, generator=torch.Generator().manual_seed(self.seed * 9973 + pass_index)
            )
            for pass_index in range(first_pass, first_pass + self.total_size // dataset_size + 2)
        ]
        indices = torch.cat(permutations)[offset : offset + self.total_size]
        return iter(indices[self.rank :: self.world_size].tolist())
