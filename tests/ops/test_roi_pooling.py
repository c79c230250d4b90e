import torch
from helpers import box_lists
from hypothesis import given
from torch.testing import assert_close
from torchvision.ops import roi_pool

from wsod_plugin.ops.roi_pooling import max_pool_regions


@given(box_lists(side=64, min_size=0))
def test_values_and_gradients_are_torchvisions(boxes):
    boxes = boxes / 4 - 1  # Halves, slivers, and boxes partly or wholly off the map.
    features = torch.randn(5, 11, 13, requires_grad=True)
    ours = max_pool_regions(features, boxes, 7)
    expected = roi_pool(features[None], [boxes - torch.tensor([0, 0, 1, 1])], 7)
    assert_close(ours, expected)
    weights = torch.randn_like(expected)
    assert_close(*(torch.autograd.grad(pooled, features, weights) for pooled in (ours, expected)))
