import torch
from helpers import box_lists
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision.ops import box_iou, clip_boxes_to_image

from wsod_plugin.ops.bboxes import bbox_area, bbox_iou, clip_bboxes, project_bboxes, scale_bboxes


@given(box_lists(), box_lists())
def test_iou_agrees_with_torchvision(first, second):
    assert_close(bbox_iou(first, second), box_iou(first, second))


def test_iou_of_boxes_without_area_is_zero():
    assert bbox_iou(torch.ones(1, 4), torch.ones(1, 4)).item() == 0


@given(box_lists())
def test_clip_agrees_with_torchvision(boxes):
    assert_close(clip_bboxes(boxes - 9, 20, 30), clip_boxes_to_image(boxes - 9, (20, 30)))


@given(box_lists(), st.floats(0.5, 3))
def test_scaling_keeps_the_center(boxes, factor):
    grown = scale_bboxes(boxes, factor)
    assert_close(bbox_area(grown), bbox_area(boxes) * factor**2, rtol=1e-4, atol=1e-4)
    assert_close(grown[:, :2] + grown[:, 2:], boxes[:, :2] + boxes[:, 2:])


@given(box_lists(), st.sampled_from([-2.0, -1.0, 0.5, 3.0]), st.integers(-50, 50))
def test_a_transform_and_its_inverse_cancel(boxes, scale, shift):
    matrix = torch.tensor([[scale, 0, shift], [0, 2, 5], [0, 0, 1]])
    assert_close(
        project_bboxes(project_bboxes(boxes, matrix), matrix.inverse()), boxes, atol=1e-4, rtol=0
    )
