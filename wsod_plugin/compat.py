"""A stub for ``mmcv._ext``, which mmcv-lite lacks and ``mmdet.models`` imports.

It implements NMS and RoIAlign with torchvision. This is the plugin's only process-wide change.
"""

import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any

import torch
import torchvision
from torch import Tensor


def _nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    inclusive = boxes + boxes.new_tensor([0, 0, offset, offset])
    return torchvision.ops.nms(inclusive, scores, iou_threshold)


def _get_roi_align_settings(options: dict[str, Any]) -> tuple[float, int, int]:
    if options['pool_mode'] != 1:
        _create_missing_op('roi_align with max pooling')()
    return options['spatial_scale'], options['aligned_height'], options['aligned_width']


def _roi_align_forward(
    features: Tensor, rois: Tensor, output: Tensor, *_argmax: Tensor, **options: Any
) -> None:
    settings = (*_get_roi_align_settings(options), options['sampling_ratio'], options['aligned'])
    output.copy_(torch.ops.torchvision.roi_align(features, rois, *settings))


def _roi_align_backward(
    grad_output: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, grad_input: Tensor, **options: Any
) -> None:
    settings = (*_get_roi_align_settings(options), *grad_input.shape, options['sampling_ratio'])
    grad_input.copy_(
        torch.ops.torchvision._roi_align_backward(grad_output, rois, *settings, options['aligned'])
    )


def _create_missing_op(name: str) -> Callable[..., None]:
    if name.startswith('__'):
        raise AttributeError(name)

    def raise_not_implemented(*_args: Any, **_kwargs: Any) -> None:
        raise NotImplementedError(f'{name} is a compiled op that mmcv-lite lacks: install mmcv')

    return raise_not_implemented


def _install_mmcv_ext_stub() -> None:
    module = types.ModuleType('mmcv._ext')
    module.__spec__ = importlib.machinery.ModuleSpec(module.__name__, loader=None)
    vars(module).update(
        nms=_nms,
        roi_align_forward=_roi_align_forward,
        roi_align_backward=_roi_align_backward,
        __getattr__=_create_missing_op,
    )
    sys.modules[module.__name__] = module


if importlib.util.find_spec('mmcv._ext') is None:
    _install_mmcv_ext_stub()
