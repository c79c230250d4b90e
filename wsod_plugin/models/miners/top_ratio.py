"""MIST's miner (Ren et al. 2020)."""

import math
from dataclasses import dataclass

import torch
from mmdet.registry import MODELS
from torch import Tensor

from ...ops.bboxes import bbox_iou
from .seeds import Seeds


@MODELS.register_module()
@dataclass
class TopShareMiner:
    """Selects each tag's top ``ratio`` of the proposals, except those that overlap a higher one.

    Unlike in NMS, a suppressed proposal still suppresses those below it, from ``iou_thr``.
    """

    ratio: float = 0.15
    iou_thr: float = 0.2

    def __call__(self, proposals: Tensor, scores: Tensor) -> Seeds:
        top_scores, inds = scores.T.topk(math.ceil(round(self.ratio * len(scores), 6)))
        bboxes = proposals[inds]
        is_suppressed = (bbox_iou(bboxes, bboxes) >= self.iou_thr).triu(1).any(1)
        # Suppressed seeds become copies of the tag's best: removing them would synchronize a GPU.
        inds, top_scores = (v[:, :1].where(is_suppressed, v) for v in (inds, top_scores))
        tag_inds = torch.arange(len(inds), device=inds.device)[:, None].expand_as(inds)
        return Seeds(proposals[inds.flatten()], tag_inds.flatten(), top_scores.flatten())
