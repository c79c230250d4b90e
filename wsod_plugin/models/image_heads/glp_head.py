"""SFCM's head, and the CAM baseline's."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...ops.heatmaps import subtract_border_mean
from ...ops.pooling import compute_learnable_pooling_terms
from ...ops.roi_pooling import max_pool_regions
from ...structures.bag import Bag
from ...structures.predictions import ImagePrediction
from ..backbones.winograd_conv import WinogradConv2d
from ..batching import map_batched
from .base_image_head import BaseImageHead

_ROI_CHUNK_SIZE = 64
_DEFAULT_KERNEL_SIZE = 14


@MODELS.register_module()
class GLPHead(BaseImageHead):
    """The FCM convolution, global learnable pooling (Eq. 1), the classifier and heatmaps (Eq. 4).

    The stored kernel is the paper's K times the number of cells, so that it can be resampled for
    any input size and starts as average pooling. Its gradient is left to autograd: the paper's
    Eq. 2-3 put the ReLU after the sum, which contradicts Eq. 1.

    Args:
        in_channels: Of the backbone's features.
        num_classes: K.
        feat_channels: Of the FCM convolution.
        conv_size: The FCM convolution's kernel size. The paper's is 3.
        kernel_size: The pooling kernel's side. None is average pooling, which is CAM.
        dropout: The probability of dropping an input channel in training, which makes the heatmaps
            cover more of an object. The paper has none.
        loss: ``MultiLabelLoss`` or ``SoftmaxLoss``.
        subtract_border: Subtract the mean feature of the map's border from every cell. Each patch
            of a transformer encodes the image's content, so otherwise the background is activated.
    """

    provides = frozenset({'heatmaps', 'proposal_scores'})

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        feat_channels: int = 1024,
        conv_size: int = 3,
        kernel_size: int | None = _DEFAULT_KERNEL_SIZE,
        dropout: float = 0,
        loss: dict[str, Any] | None = None,
        subtract_border: bool = False,
    ) -> None:
        super().__init__(num_classes)
        self.subtract_border = subtract_border
        self.fcm_conv = WinogradConv2d(
            in_channels, feat_channels, conv_size, padding=conv_size // 2
        )
        self.fcm_conv.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dropout, self.kernel = nn.Dropout2d(dropout), None
        if kernel_size:
            # Channels last, like the features: resampling is several times faster.
            self.kernel = nn.Parameter(torch.ones(kernel_size, kernel_size, feat_channels))
        self.classifier = nn.Linear(feat_channels, num_classes)
        self.tag_loss = MODELS.build(loss or {'type': 'MultiLabelLoss'})
        nn.init.constant_(self.classifier.bias, self.tag_loss.get_prior_logit(num_classes))

    def _convolve(self, feats: Tensor) -> Tensor:
        return self.fcm_conv(subtract_border_mean(feats) if self.subtract_border else feats)

    def _compute_pooling_terms(self, convolved: Tensor) -> Tensor:
        if self.kernel is None:
            return F.relu(convolved)
        return compute_learnable_pooling_terms(convolved, self.kernel.movedim(2, 0))

    def pool(self, convolved: Tensor) -> Tensor:
        """Eq. 1: pool B×C×H×W to B×C."""
        return self._compute_pooling_terms(convolved).mean((2, 3))

    def forward(self, feats: Tensor) -> Tensor:
        """Return B×K logits."""
        return self.classifier(self.pool(self._convolve(self.dropout(feats)))).float()

    def loss(self, bags: Sequence[Bag]) -> dict[str, Tensor]:
        logits = torch.cat(map_batched(self, [bag.feature_map[None] for bag in bags]))
        labels = torch.stack([bag.get_multi_hot_labels(self.num_classes) for bag in bags])
        return {'loss_tags': self.tag_loss(logits, labels)}

    def predict(self, bag: Bag) -> ImagePrediction:
        terms = self._compute_pooling_terms(self._convolve(bag.feature_map[None]))[0]
        heatmaps = F.linear(terms.movedim(0, 2), self.classifier.weight).movedim(2, 0).float()
        logits = heatmaps.mean((1, 2)) + self.classifier.bias
        return ImagePrediction(self.tag_loss.get_probabilities(logits), heatmaps)

    def predict_proposal_scores(self, bag: Bag) -> Tensor:
        """RoI-pool each proposal to the kernel's size and classify it, as the paper does."""
        convolved = self._convolve(bag.feature_map[None])[0].float()
        size = _DEFAULT_KERNEL_SIZE if self.kernel is None else len(self.kernel)
        logits = [
            self.classifier(self.pool(max_pool_regions(convolved, chunk, size)))
            for chunk in bag.proposals.split(_ROI_CHUNK_SIZE)
        ]
        return self.tag_loss.get_probabilities(torch.cat(logits).float())
