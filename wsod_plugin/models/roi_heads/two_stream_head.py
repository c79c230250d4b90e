"""The head of WSDDN, OICR, PCL and MIST."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ...errors import InputError
from ...ops.bboxes import EPS, sample_bboxes
from ...structures.bag import Bag
from ...structures.predictions import ImagePrediction, ScoredProposals
from ..batching import average_losses
from ..losses import PartialAggregationLoss
from ..task_modules.assigner import assign_by_max_iou
from ..task_modules.bbox_regression import BBoxRegression
from ..task_modules.pseudo_labelers import BasePseudoLabeler
from .base_instance_head import BaseInstanceHead

Config = dict[str, Any]


@MODELS.register_module()
class TwoStreamRoIHead(BaseInstanceHead):
    """WSDDN's two streams, and refinement stages that are each supervised by the previous one.

    Args:
        num_classes: K.
        extractor: Gives each RoI a vector, or a pair with one for each stream.
        stage_loss_weights: The loss weight of each refinement stage. With none, this is WSDDN.
        miner: Selects the seeds that supervise a stage. Trusted boxes replace them.
        refinement_loss: A stage's loss, given the assignment of its RoIs to the seeds.
        with_reg: Whether each stage also regresses the boxes, class-agnostically.
        branch_extractor: A separate extractor for the refinement stages.
        num_samples: The number of proposals sampled from an image in training; None for all.
        loss: None for WSDDN's loss on the summed scores, or a ``PartialAggregationLoss`` on the sum
            of the two streams' logits.
    """

    def __init__(
        self,
        num_classes: int,
        extractor: Config,
        stage_loss_weights: Sequence[float] = (),
        miner: Config | None = None,
        refinement_loss: Config | None = None,
        with_reg: bool = False,
        branch_extractor: Config | None = None,
        num_samples: int | None = None,
        loss: Config | None = None,
    ) -> None:
        super().__init__(num_classes)
        self.stage_loss_weights, self.num_samples = stage_loss_weights, num_samples
        self.uses_trusted_boxes = bool(stage_loss_weights)
        self.extractor = MODELS.build(extractor)
        self.branch_extractor = MODELS.build(branch_extractor) if branch_extractor else None
        self.miner = MODELS.build(miner or {'type': 'TopBoxMiner'})
        self.refinement_loss = MODELS.build(refinement_loss or {'type': 'WeightedProposalLoss'})
        self.aggregation = MODELS.build(loss) if loss else None
        self._check_components()
        self.regression = BBoxRegression() if with_reg else None
        self.fc_cls = nn.Linear(self.extractor.out_channels, num_classes)
        self.fc_det = nn.Linear(self.extractor.out_channels, num_classes)
        in_channels = (self.branch_extractor or self.extractor).out_channels
        # Each outputs the classes, the background, and then any deltas.
        self.branches = nn.ModuleList(
            nn.Linear(in_channels, num_classes + 1 + 4 * with_reg) for _ in stage_loss_weights
        )
        for layer in (self.fc_cls, self.fc_det, *self.branches):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.zeros_(layer.bias)

    def _check_components(self) -> None:
        is_valid = {
            'miner': not isinstance(self.miner, BasePseudoLabeler),
            'loss': isinstance(self.aggregation, PartialAggregationLoss | None),
            'refinement_loss': not isinstance(self.refinement_loss, PartialAggregationLoss),
        }
        components = (self.miner, self.aggregation, self.refinement_loss)
        for name, component in zip(is_valid, components, strict=True):
            if not is_valid[name]:
                raise InputError(
                    f'{type(component).__name__} cannot be the {name} of {type(self).__name__}.'
                )

    def forward(self, feats: Tensor, rois: Tensor) -> tuple[Tensor, ...]:
        """Return both streams' N×K logits, then each stage's N×(K+1) logits with any deltas."""
        roi_feats = self.extractor(feats, rois)
        cls_feats, det_feats = roi_feats if isinstance(roi_feats, tuple) else (roi_feats, roi_feats)
        stage_feats = self.branch_extractor(feats, rois) if self.branch_extractor else det_feats
        return (
            self.fc_cls(cls_feats).float(),
            self.fc_det(det_feats).float(),
            *(layer(stage_feats).float() for layer in self.branches),
        )

    def _merge_streams(self, cls_logits: Tensor, det_logits: Tensor) -> Tensor:
        """Return N×K scores whose sum over the RoIs is the image's probability."""
        if self.aggregation:
            logits = cls_logits + det_logits
            return logits.softmax(0) * self.aggregation.aggregate(logits).sigmoid()
        # A softmax over one class is constant and has no gradient.
        cls_scores = cls_logits.softmax(1) if self.num_classes > 1 else cls_logits.sigmoid()
        return cls_scores * det_logits.softmax(0)

    def loss(self, bags: Sequence[Bag]) -> dict[str, Tensor]:
        return average_losses([self._compute_image_loss(bag) for bag in bags])

    def _compute_image_loss(self, bag: Bag) -> dict[str, Tensor]:
        rois = sample_bboxes(bag.proposals, self.num_samples) if self.num_samples else bag.proposals
        cls_logits, det_logits, *stage_outputs = self(bag.feature_map, rois)
        scores = self._merge_streams(cls_logits, det_logits)
        labels = bag.get_multi_hot_labels(self.num_classes)
        if self.aggregation:
            losses = {'loss_tags': self.aggregation(cls_logits + det_logits, labels)}
        else:
            totals = scores.sum(0)
            likelihoods = torch.where(labels > 0, totals, 1 - totals).clamp(min=0) + EPS
            losses = {'loss_tags': -likelihoods.log().mean()}
        for stage, output in enumerate(stage_outputs):
            logits, bbox_preds = output.tensor_split([self.num_classes + 1], dim=1)
            if bag.tags and len(rois):
                assign_result = assign_by_max_iou(rois, self._get_seeds(bag, rois, scores))
                loss_cls = self.refinement_loss(logits, assign_result)
            else:  # Every RoI of an image without tags is background.
                assign_result = None
                loss_cls = -F.log_softmax(logits, 1)[:, -1].sum() / max(len(rois), 1)
            weight = self.stage_loss_weights[stage]
            losses[f's{stage}.loss_cls'] = weight * loss_cls
            if self.regression:
                loss_bbox = self.regression.loss(bbox_preds, rois, assign_result)
                losses[f's{stage}.loss_bbox'] = weight * loss_bbox
            scores = logits.softmax(1)
        return losses

    @torch.no_grad()
    def _get_seeds(self, bag: Bag, rois: Tensor, scores: Tensor) -> InstanceData:
        if bag.pseudo_instances:
            return bag.pseudo_instances.to(rois.device, non_blocking=True)
        seeds = self.miner(rois, scores.index_select(1, bag.tag_labels))
        labels = bag.tag_labels[seeds.tag_inds]
        return InstanceData(bboxes=seeds.bboxes, labels=labels, scores=seeds.scores)

    def predict(self, bag: Bag, image: ImagePrediction | None = None) -> ScoredProposals:
        bboxes = bag.proposals
        cls_logits, det_logits, *stage_outputs = self(bag.feature_map, bboxes)
        scores = self._merge_streams(cls_logits, det_logits)
        tag_scores = scores.sum(0).clamp(max=1)
        if stage_outputs:
            logits, bbox_preds = torch.stack(stage_outputs).tensor_split([self.num_classes + 1], 2)
            scores = logits.softmax(2).mean(0)[:, :-1]
            if self.regression:
                bboxes = self.regression.decode(bboxes, bbox_preds.mean(0))
        return ScoredProposals(bag.project_to_image(bboxes), scores, tag_scores, is_aligned=True)
