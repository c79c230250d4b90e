"""Moving a batch to the device and normalizing its images."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


@MODELS.register_module()
class ViewPreprocessor(BaseDataPreprocessor):
    """Converts each image's BGR views to normalized RGB, V×3×H×W, without padding.

    Cached features are only reshaped. The statistics are stored in checkpoints.

    Args:
        mean: Of red, green and blue, in [0, 255]. The detector passes its backbone's by default.
        std: The standard deviation, likewise.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
    ) -> None:
        super().__init__(non_blocking=True)
        self.register_buffer('mean', torch.tensor(mean, dtype=torch.float32).view(3, 1, 1))
        self.register_buffer('std', torch.tensor(std, dtype=torch.float32).view(3, 1, 1))

    def normalize(self, views: Tensor) -> Tensor:
        """Convert V×3×H×W BGR images."""
        # The buffers name the GPU. self.device may be a bare 'cuda', which differs by thread.
        return (views.to(self.mean.device).flip(1) - self.mean) / self.std

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        device, inputs, samples = self.mean.device, [], []
        for stacked, sample in zip(data['inputs'], data['data_samples'], strict=True):
            if device.type != 'cpu':
                stacked = stacked.to(device, non_blocking=True)
                sample = sample.to(device, non_blocking=True)
            views = stacked.unflatten(1, (len(sample.homography_matrix), -1)).transpose(0, 1)
            inputs.append(views if sample.inputs_are_features else self.normalize(views))
            samples.append(sample)
        return {'inputs': inputs, 'data_samples': samples}
