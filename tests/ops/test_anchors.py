import torch
from helpers import generate_bboxes
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou

from wsod_plugin.models.roi_heads.refine_head import DEFAULT_ANCHORS
from wsod_plugin.ops.anchors import generate_anchor_grid


@given(st.integers(1, 36), st.integers(1, 36))
def test_anchors_lie_inside_any_map_and_have_area(height, width):
    anchors = generate_anchor_grid(height, width, **DEFAULT_ANCHORS)
    assert (anchors >= 0).all() and (anchors[:, 2:] <= torch.tensor([width, height])).all()
    assert (anchors[:, 2:] > anchors[:, :2]).all()


def test_most_boxes_have_an_anchor_within_regression_range():
    anchors = generate_anchor_grid(27, 36, **DEFAULT_ANCHORS)
    max_ious = box_iou(generate_bboxes(300, 27, 36), anchors).amax(1)
    assert (max_ious > 0.4).float().mean() > 0.9
