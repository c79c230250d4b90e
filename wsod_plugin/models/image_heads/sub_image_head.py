"""Phase 1 of Fewer is More: multi-label adaptation (section 3.2)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...ops.bboxes import EPS
from ...structures.bag import Bag
from ...structures.predictions import ImagePrediction
from ..backbones.vgg_fcs import POOLED_SIZE, VGGSharedFCs
from .base_image_head import BaseImageHead


@MODELS.register_module()
class SubImageTagHead(BaseImageHead):
    """A softmax on each sub-image, max-pooled (Eq. 2), under a binary log loss (Eq. 3).

    Args:
        num_classes: K.
        **fc_options: For ``VGGSharedFCs``.
    """

    def __init__(self, num_classes: int, **fc_options: Any) -> None:
        super().__init__(num_classes)
        self.shared_fcs = VGGSharedFCs(**fc_options)
        self.classifier = nn.Linear(self.shared_fcs.out_channels, num_classes)
        nn.init.normal_(self.classifier.weight, std=0.001)

    def forward(self, feats: Tensor) -> Tensor:
        """Return B×K logits."""
        return self.classifier(self.shared_fcs(F.adaptive_max_pool2d(feats, POOLED_SIZE))).float()

    def _predict_tag_scores(self, bags: Sequence[Bag]) -> Tensor:
        # Pooling first gives all images one shape, so that fc6 runs once per batch.
        pooled = torch.cat([F.adaptive_max_pool2d(bag.features, POOLED_SIZE) for bag in bags])
        logits = self(pooled)
        # A softmax over one class is constant and has no gradient.
        scores = logits.softmax(1) if self.num_classes > 1 else logits.sigmoid()
        return torch.stack([s.amax(0) for s in scores.split([len(bag.features) for bag in bags])])

    def loss(self, bags: Sequence[Bag]) -> dict[str, Tensor]:
        scores = self._predict_tag_scores(bags)
        labels = torch.stack([bag.get_multi_hot_labels(self.num_classes) for bag in bags])
        likelihoods = torch.where(labels > 0, scores, 1 - scores)
        return {'loss_adaptation': -(likelihoods + EPS).log().sum(1).mean()}

    def predict(self, bag: Bag) -> ImagePrediction:
        return ImagePrediction(self._predict_tag_scores([bag])[0])
