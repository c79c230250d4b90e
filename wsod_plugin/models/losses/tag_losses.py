"""Losses of an image's logits against its tags, each with the probabilities that it implies."""

import math

import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class MultiLabelLoss(nn.Module):
    """Binary log loss, summed over the classes and averaged over B×K's batch."""

    def forward(self, logits: Tensor, tags: Tensor) -> Tensor:
        total = F.binary_cross_entropy_with_logits(logits.float(), tags, reduction='none')
        return total.sum(-1).mean()

    def get_probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def get_prior_logit(self, num_classes: int) -> float:
        """Return the initial classifier bias, which predicts about one tag per image."""
        return -math.log(num_classes)


@MODELS.register_module()
class SoftmaxLoss(nn.Module):
    """Softmax loss, for one label per image. Several tags divide the target equally."""

    def forward(self, logits: Tensor, tags: Tensor) -> Tensor:
        return F.cross_entropy(logits.float(), tags / tags.sum(-1, keepdim=True).clamp(min=1))

    def get_probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def get_prior_logit(self, num_classes: int) -> float:
        return 0.0
