"""Augmentation of a feature map with its pseudo boxes, and the sampling of training RoIs."""

import math
import random
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.bboxes import EPS, bbox_area, bbox_iou, clip_bboxes, decode_edge_deltas, flip_bboxes

_MIN_SAMPLING_IOU = 0.15
_INSTANCE_JITTER_STD, _UNION_JITTER_STD = 0.15, 0.08
_PASTE_OFFSET_RANGE, _MAX_LATERAL_OFFSET = (0.5, 1.05), 0.3  # In box sides.
_HORIZONTAL_PASTE_PROB = 0.8


@dataclass
class PseudoLabeledSample:
    """One training image with S pseudo boxes. Boxes are in cells, and only ``feats`` is on a GPU.

    Attributes:
        feats: C×h×w.
        proposals: N×4.
        bboxes: S×4.
        labels: S.
        scores: S loss weights.
        masks: S×h×w.
        union_bboxes: Boxes that are known to enclose two instances.
    """

    feats: Tensor
    proposals: Tensor
    bboxes: Tensor
    labels: Tensor
    scores: Tensor
    masks: Tensor
    union_bboxes: Tensor | None = None

    def copy_paste_instance(self) -> 'PseudoLabeledSample':
        """Paste a copy of one instance's features next to it, padding the map where necessary.

        Heatmaps merge touching objects, so pseudo boxes alone would teach that a group is one.
        ``masks`` is not updated.
        """
        index = int(torch.multinomial(self.scores + EPS, 1))
        bbox = self.bboxes[index : index + 1]
        x1, y1, x2, y2 = bbox[0].tolist()
        left, top, right, bottom = int(x1), int(y1), math.ceil(x2), math.ceil(y2)
        if right <= left or bottom <= top:
            return self
        patch, pasted_bbox = self.feats[:, top:bottom, left:right], bbox
        mask = self.masks[index, top:bottom, left:right].to(patch.device, non_blocking=True)
        if random.random() < 0.5:
            patch, mask, pasted_bbox = patch.flip(2), mask.flip(1), flip_bboxes(bbox, left + right)
        offsets = (
            random.uniform(*_PASTE_OFFSET_RANGE) * random.choice((-1, 1)),
            random.uniform(-_MAX_LATERAL_OFFSET, _MAX_LATERAL_OFFSET),
        )
        x_offset, y_offset = offsets if random.random() < _HORIZONTAL_PASTE_PROB else offsets[::-1]
        dx, dy = round(x_offset * (right - left)), round(y_offset * (bottom - top))

        height, width = self.feats.shape[1:]
        gaps = (left + dx, width - right - dx, top + dy, height - bottom - dy)
        map_padding, patch_padding = [max(0, -gap) for gap in gaps], [max(0, gap) for gap in gaps]
        feats = F.pad(patch, patch_padding).where(
            F.pad(mask, patch_padding), F.pad(self.feats, map_padding)
        )
        shift = bbox.new_tensor(map_padding[::2] * 2)
        pair = torch.cat([bbox, pasted_bbox + bbox.new_tensor([dx, dy] * 2)]) + shift
        return replace(
            self,
            feats=feats,
            proposals=self.proposals + shift,
            bboxes=torch.cat([self.bboxes + shift, pair[1:]]),
            labels=torch.cat([self.labels, self.labels[index, None]]),
            scores=torch.cat([self.scores, self.scores[index, None]]),
            union_bboxes=torch.cat([pair[:, :2].amin(0), pair[:, 2:].amax(0)])[None],
        )

    def flip_horizontal(self) -> 'PseudoLabeledSample':
        """Flip the features and all boxes. ``masks`` is not updated."""
        width, unions = self.feats.shape[2], self.union_bboxes
        return replace(
            self,
            feats=self.feats.flip(2),
            proposals=flip_bboxes(self.proposals, width),
            bboxes=flip_bboxes(self.bboxes, width),
            union_bboxes=None if unions is None else flip_bboxes(unions, width),
        )

    def sample_rois(self, num_samples: int) -> Tensor:
        """Sample training RoIs.

        Of ``num_samples``, 3/8 are proposals near the pseudo boxes, chosen by each box's score and
        then by IoU; 3/8 are proposals weighted by their side; and 1/4 are jittered pseudo boxes.
        After copy-paste, ``num_samples // 8`` jittered union boxes are added.
        """
        sides = bbox_area(self.proposals).sqrt() + EPS
        if len(self.bboxes) == 0:
            return self.proposals[torch.multinomial(sides, num_samples, replacement=True)]
        ious = bbox_iou(self.bboxes, self.proposals)
        affinities = ((ious - _MIN_SAMPLING_IOU).clamp(min=0) + EPS).square()
        affinities = (self.scores + EPS) @ (affinities / affinities.sum(1, keepdim=True))
        rois = [
            self.proposals[torch.multinomial(weights.float(), num_samples * 3 // 8, True)]
            for weights in (affinities, sides)
        ]
        rois.append(_jitter_bboxes(self.bboxes, num_samples // 4, _INSTANCE_JITTER_STD))
        if self.union_bboxes is not None:
            rois.append(_jitter_bboxes(self.union_bboxes, num_samples // 8, _UNION_JITTER_STD))
        return clip_bboxes(torch.cat(rois), *self.feats.shape[1:])


def _jitter_bboxes(bboxes: Tensor, num_samples: int, std: float) -> Tensor:
    sampled = bboxes[torch.randint(len(bboxes), (num_samples,))]
    return decode_edge_deltas(sampled, std * torch.randn(num_samples, 4))
