"""MapRefine's map head."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine import dist
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...ops.affinity import compute_saliency, smooth_by_similarity
from ...ops.bboxes import EPS, scale_bboxes
from ...ops.concepts import compute_concept_maps, find_concept
from ...ops.heatmaps import bboxes_to_masks, get_border_cells, normalize_by_max
from ...ops.pooling import topk_by_ratio, topk_inds_by_ratio
from ...structures.bag import Bag
from ...structures.predictions import ImagePrediction
from ..batching import average_losses
from ..losses import MultiLabelLoss
from .base_image_head import BaseImageHead

_BORDER_RATIO = 0.5  # Of the border's cells; the object may reach the others.
_NUM_WARMUP_IMAGES = 48
_WARMUP_SHARPNESS = 1.5
_TRUSTED_BBOX_SCALE = 0.7  # A box's corners are often background.
_TRUSTED_NEGATIVE_WEIGHT = 10  # The negatives' loss is a mean over all cells.
_DESCRIPTOR_POWER = 4
_MIN_CALIBRATION_IMAGES = 5
_MIN_SIMILARITY_STD = 0.07
_NOVELTY_SLOPE = 100  # The tag score falls by a factor of e for each 0.01 of missing similarity.


@MODELS.register_module()
class PatchHead(BaseImageHead):
    """A linear classifier of patches, trained on tags by partial aggregation.

    An image's logit is the mean of its highest patches. For its own tags, its lowest patches and
    the lower half of its border are background. Trusted boxes replace these two assumptions.

    After ``calibrate``, a class's tag score decays in images whose activated patches are less
    similar to the class's mean feature than those of its training images. So a model rejects
    unrelated images even if it was trained without negatives.

    Args:
        in_channels: Of the backbone's features.
        num_classes: K.
        top: The fraction of patches that count as highest.
        bottom: The fraction that count as lowest.
        background_weight: The loss weight of the lowest patches. It falls to 0 as a class's
            frequency rises from one half to 1, because such objects often fill the image.
        border_weight: The minimum loss weight of the border. Over the same range it rises to 1.
        saliency_weight: In training, this multiple of ``compute_saliency`` is added to a tagged
            class's logits when its highest patches are selected. It decides between an object and
            a background that predicts the tag equally well.
        concept_weight: The same for a patch's similarity to the class's concept, which
            ``ConceptHook`` finds. It decides between an object and its context.
        temperature: Of the smoothing, which spreads activation from a part to the whole object.
        smoothing_steps: How many times the smoothing is applied.
        novelty_margin: The decay starts this many standard deviations below the training images'
            mean similarity. None disables it.
    """

    provides = frozenset({'heatmaps'})
    uses_trusted_boxes = True
    num_images_tracked: Tensor
    tag_counts: Tensor
    prototypes: Tensor
    min_similarities: Tensor
    concepts: Tensor

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        top: float = 0.03,
        bottom: float = 0.3,
        background_weight: float = 3,
        border_weight: float = 1,
        saliency_weight: float = 1,
        temperature: float = 0.1,
        smoothing_steps: int = 2,
        novelty_margin: float | None = 3,
        concept_weight: float = 2,
    ) -> None:
        super().__init__(num_classes)
        self.top, self.bottom, self.smoothing = top, bottom, (temperature, smoothing_steps)
        self.background_weight, self.border_weight = background_weight, border_weight
        self.saliency_weight, self.novelty_margin = saliency_weight, novelty_margin
        self.concept_weight = concept_weight
        self.classifier, self.tag_loss = nn.Linear(in_channels, num_classes), MultiLabelLoss()
        nn.init.zeros_(self.classifier.weight)
        nn.init.constant_(self.classifier.bias, self.tag_loss.get_prior_logit(num_classes))
        self.register_buffer('num_images_tracked', torch.zeros(()))
        self.register_buffer('tag_counts', torch.zeros(num_classes))
        self.register_buffer('prototypes', torch.zeros(num_classes, in_channels))
        self.register_buffer('min_similarities', torch.full((num_classes,), -1.0))
        self.register_buffer('concepts', torch.zeros(num_classes, in_channels), persistent=False)

    def set_concept(self, label: int, positives: Sequence[Bag], negatives: Sequence[Bag]) -> None:
        """Run ``find_concept`` on images with and without ``label``, within any trusted boxes."""
        self.concepts[label] = find_concept(
            [bag.feature_map for bag in positives],
            [bag.feature_map for bag in negatives],
            [_get_trusted_mask(bag, label) for bag in positives],
        )

    def forward(self, feats: Tensor) -> Tensor:
        """Return B×K×h×w logits."""
        return self.classifier(feats.permute(0, 2, 3, 1)).permute(0, 3, 1, 2).float().contiguous()

    def loss(self, bags: Sequence[Bag]) -> dict[str, Tensor]:
        labels = torch.stack([bag.get_multi_hot_labels(self.num_classes) for bag in bags])
        # Use prior-weighted average pooling for the first _NUM_WARMUP_IMAGES images: top-k
        # indices of an untrained classifier are arbitrary, and training reinforces them.
        is_warmup = self.num_images_tracked < _NUM_WARMUP_IMAGES
        counts = F.pad(labels, (0, 1), value=1).sum(0)
        dist.all_reduce(counts)
        self.tag_counts += counts[:-1]
        self.num_images_tracked += counts[-1]
        ubiquity = (2 * self.tag_counts / self.num_images_tracked - 1).clamp(min=0)
        return average_losses(
            [
                self._compute_image_loss(*x, ubiquity, is_warmup)
                for x in zip(bags, labels, strict=True)
            ]
        )

    def _compute_image_loss(
        self, bag: Bag, labels: Tensor, ubiquity: Tensor, is_warmup: Tensor
    ) -> dict[str, Tensor]:
        def pool_lowest(values: Tensor, ratio: float) -> Tensor:
            lowest = topk_by_ratio(values, ratio, False, dim=1)
            return torch.where(is_warmup, values.mean(1), lowest.mean(1))

        logits = self(bag.feature_map[None])[0]
        # Only a tagged class is steered: an absent one must be low on every patch.
        priors = self.saliency_weight * compute_saliency(bag.feature_map)
        priors = priors + self.concept_weight * compute_concept_maps(self.concepts, bag.feature_map)
        priors = labels[:, None] * priors.flatten(1)
        flat_logits = logits.flatten(1)
        top_inds = topk_inds_by_ratio(flat_logits.detach() + priors, self.top, True, dim=1)
        warmup_logits = (flat_logits * (_WARMUP_SHARPNESS * priors).softmax(1)).sum(1)
        image_logits = torch.where(
            is_warmup, warmup_logits, flat_logits.gather(1, top_inds).mean(1)
        )
        loss_tags = self.tag_loss(image_logits, labels)
        if bag.trusted_instances is not None:
            loss_patches = _compute_trusted_loss(logits, bag.trusted_instances)
            return {'loss_tags': loss_tags, 'loss_patches': loss_patches}
        negative_losses = F.softplus(logits.index_select(0, bag.tag_labels))
        ubiquity = ubiquity[bag.tag_labels]
        background_weights = self.background_weight * (1 - ubiquity) * ~is_warmup
        loss_background = pool_lowest(negative_losses.flatten(1), self.bottom) * background_weights
        loss_border = pool_lowest(get_border_cells(negative_losses), _BORDER_RATIO)
        loss_patches = loss_background + loss_border * ubiquity.clamp(min=self.border_weight)
        return {'loss_tags': loss_tags, 'loss_patches': loss_patches.sum()}

    def predict(self, bag: Bag) -> ImagePrediction:
        return self.predict_by_feat(bag.feature_map)

    def predict_by_feat(self, feats: Tensor) -> ImagePrediction:
        """Predict from C×h×w features. It is traceable."""
        logits = self(feats[None])[0]
        tag_scores = topk_by_ratio(logits.flatten(1), self.top, True, dim=1).mean(1).sigmoid()
        similarities = (_compute_descriptors(logits, feats) * self.prototypes).sum(1)
        decay = (_NOVELTY_SLOPE * (similarities - self.min_similarities)).clamp(-30, 0).exp()
        heatmaps = smooth_by_similarity(logits.sigmoid(), feats, *self.smoothing)
        return ImagePrediction(tag_scores * decay, heatmaps)

    def calibrate(self, bags: Iterable[Bag]) -> None:
        self.min_similarities.fill_(-1)
        if self.novelty_margin is None:
            return
        class_descriptors = defaultdict(list)
        for bag in bags:
            feats = bag.feature_map.float()
            descriptors = _compute_descriptors(self(feats[None])[0, bag.tags], feats)
            for label, descriptor in zip(bag.tags, descriptors, strict=True):
                class_descriptors[label].append(descriptor)
        for label, rows in class_descriptors.items():
            if len(rows) >= _MIN_CALIBRATION_IMAGES:
                descriptors = torch.stack(rows)
                self.prototypes[label] = F.normalize(descriptors.sum(0), dim=0)
                # Each image is compared with the mean of the others.
                similarities = F.cosine_similarity(descriptors, descriptors.sum(0) - descriptors)
                std = similarities.std().clamp(min=_MIN_SIMILARITY_STD)
                self.min_similarities[label] = similarities.mean() - self.novelty_margin * std


def _compute_descriptors(logits: Tensor, feats: Tensor) -> Tensor:
    """Return K×C unit vectors: the mean feature of each class's most activated patches."""
    weights = normalize_by_max(logits.sigmoid()).flatten(1) ** _DESCRIPTOR_POWER
    return F.normalize((weights @ feats.flatten(1).T.float()).float(), dim=1)


def _get_trusted_mask(bag: Bag, label: int) -> Tensor | None:
    """Return the h×w cells at the centers of the image's trusted boxes of ``label``, if any."""
    if (instances := bag.trusted_instances) is None:
        return None
    bboxes = scale_bboxes(instances.bboxes[instances.labels == label], _TRUSTED_BBOX_SCALE)
    mask = bboxes_to_masks(bboxes, *bag.features.shape[2:]).sum(0) > 0
    return mask if mask.any() else None


def _compute_trusted_loss(logits: Tensor, instances: InstanceData) -> Tensor:
    """Treat the center of each box as its class, and the cells outside a class's boxes as not."""
    size = logits.shape[1:]
    centers = bboxes_to_masks(scale_bboxes(instances.bboxes, _TRUSTED_BBOX_SCALE), *size)
    positive_losses = (F.softplus(-logits[instances.labels]) * centers).sum((1, 2))
    positive_losses = positive_losses / centers.sum((1, 2)).clamp(min=EPS)
    class_counts = (instances.labels[:, None] == instances.labels).sum(1)
    coverage = torch.zeros_like(logits).index_add(
        0, instances.labels, bboxes_to_masks(instances.bboxes, *size)
    )
    negative_losses = (F.softplus(logits) * (coverage == 0)).mean((1, 2))
    return (positive_losses / class_counts).sum() + _TRUSTED_NEGATIVE_WEIGHT * negative_losses.sum()
