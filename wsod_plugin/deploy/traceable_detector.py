"""MapRefine from pixels to final boxes, as one traceable module."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import nms

from ..datasets.transforms import ResizeToGrid
from ..errors import InputError
from ..models.backbones import TimmTrunk
from ..models.detectors import WeakDetector
from ..models.image_heads import PatchHead
from ..models.roi_heads import RefineRoIHead
from ..ops.tensor_utils import new_tensor_async
from .traceable_vit import TraceableViT

_NUM_NMS_CANDIDATES = 1500


class _Resize(torch.autograd.Function):
    """Bilinear resizing with antialiasing, which torch's exporter does not map to ONNX's."""

    @staticmethod
    def forward(context: Any, images: Tensor, shape: Tensor) -> Tensor:
        return F.interpolate(images, shape[2:].tolist(), mode='bilinear', antialias=True)

    @staticmethod
    def symbolic(graph: Any, images: Any, shape: Any) -> Any:
        empty = graph.op('Constant', value_t=torch.empty(0))
        resized = graph.op('Resize', images, empty, empty, shape, mode_s='linear', antialias_i=1)
        return resized.setType(images.type().with_sizes([1, 3, None, None]))


class TraceableDetector(nn.Module):
    """Maps an H×W×3 RGB uint8 image to ``bboxes``, ``scores`` and ``labels``.

    The RoIs are the head's anchors, or the default anchors if it was trained on proposals.

    Args:
        detector: A MapRefine model on the CPU.
        transforms: Its test pipeline.
    """

    def __init__(self, detector: Any, transforms: list[Any]) -> None:
        super().__init__()
        is_map_refine = (
            isinstance(detector, WeakDetector)
            and isinstance(detector.map_head, PatchHead)
            and isinstance(detector.roi_head, RefineRoIHead)
            and not detector.neck
        )
        resizes = [t for t in transforms[1:] if getattr(t, 'needs_pixels', True)]
        is_grid = [type(t) for t in resizes] == [ResizeToGrid] and resizes[0].short_side is None
        if not (is_map_refine and is_grid):
            raise InputError(
                'Only MapRefine models without a neck, whose pipeline resizes by long_side, can be '
                'exported. The other methods need proposal generators that ONNX cannot express.'
            )
        if getattr(detector.backbone, 'token_ratios', None):
            raise InputError('A backbone with token_ratios cannot be exported. Train without them.')
        self.detector, self.resize = detector, resizes[0]
        self.backbone = self._build_backbone(detector.backbone)

    def _build_backbone(self, backbone: nn.Module) -> nn.Module:
        if not isinstance(backbone, TimmTrunk):
            return backbone
        if not backbone.is_plain_vit:
            raise InputError(
                f'Of timm models, only plain ViTs can be exported, not {backbone.model_name}.'
            )
        max_side = self.resize.long_side + self.resize.stride
        return TraceableViT(backbone.model, max_side // min(backbone.model.patch_embed.patch_size))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        detector, stride = self.detector, self.resize.stride
        size = new_tensor_async(image.shape[:2], image, torch.float64)
        grid_size = (size * (self.resize.long_side / size.max()) / stride).round().clamp(min=1)
        shape = torch.cat([torch.tensor([1, 3]), grid_size.long() * stride])
        images = _Resize.apply(image.permute(2, 0, 1)[None].float(), shape)
        preprocessor = detector.data_preprocessor
        feats = self.backbone((images - preprocessor.mean) / preprocessor.std)
        feats = (feats if isinstance(feats, Tensor) else feats[-1])[0]

        prediction = detector.map_head.predict_by_feat(feats)
        rois = detector.roi_head.generate_anchors(*feats.shape[1:])
        bboxes, scores = detector.roi_head.predict_by_feat(
            feats, rois, prediction.heatmaps, prediction.tag_scores
        )
        scores = scores * detector.calibration.get_score_factors()
        cell_size = size.float() / new_tensor_async(feats.shape[1:], feats)
        return self._select(bboxes * cell_size.flip(0).repeat(2), scores)

    def _select(self, bboxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """``RegionNMS`` with a fixed number of candidates, and without its score threshold."""
        postprocessor, num_classes = self.detector.postprocessor, self.detector.num_classes
        top = scores.flatten().argsort(descending=True)[:_NUM_NMS_CANDIDATES]
        inds, labels = top // num_classes, top % num_classes
        offsets = labels[:, None] * (bboxes.max() + 1)
        keep = nms(bboxes[inds] + offsets, scores.flatten()[top], postprocessor.iou_thr)
        keep = keep[: postprocessor.max_per_img] if postprocessor.max_per_img >= 0 else keep
        refined = postprocessor.refine_bboxes(bboxes, scores, inds[keep], labels[keep])
        scores = postprocessor.rescore(refined, scores.flatten()[top[keep]], labels[keep])
        scores, order = scores.sort(descending=True)
        return refined[order], scores, labels[keep][order]
