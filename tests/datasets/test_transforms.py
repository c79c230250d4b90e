import numpy as np
import pytest
import torch
from helpers import box_lists, pack_batch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.datasets.transforms import RandomFlip, Resize
from torch.testing import assert_close

from wsod_plugin.datasets.transforms import NcutSubImages, ResizeToGrid
from wsod_plugin.models.data_preprocessors import ViewPreprocessor
from wsod_plugin.structures.bag import Bag


@given(box_lists(side=60), st.sampled_from([0.0, 1.0]), st.sampled_from([None, 32]))
def test_boxes_survive_resize_flip_crop_and_the_way_back(boxes, flip, size):
    steps = [ResizeToGrid(96, 8), RandomFlip(prob=flip), NcutSubImages([1, 3], 0, size)]
    batch = pack_batch(np.zeros((60, 70, 3), np.uint8), proposals=boxes, steps=steps)
    [views], [sample] = ViewPreprocessor()(batch).values()
    bag = Bag(views[:, :, ::8, ::8], sample)
    back = bag.project_to_image(bag.proposals, sample.proposals.sub_image_inds if size else 0)
    assert_close(back, back.round(), atol=1e-2, rtol=0)
    assert sorted(sample.proposals.ranks.tolist()) == sorted([*range(len(boxes))] * 2)
    assert back.round().equal(boxes[sample.proposals.ranks])


@pytest.mark.parametrize('resize', [ResizeToGrid(200, 8), Resize(scale=(200, 90))])
@pytest.mark.parametrize('cut', [False, True])
def test_a_proposal_still_frames_its_pixels(resize, cut):
    image = np.zeros((60, 100, 3), np.uint8)
    image[10:30, 5:25] = 255
    proposals = [[5, 10, 25, 30], [0, 0, 40, 50], [70, 0, 100, 60]]
    batch = pack_batch(
        image,
        proposals=proposals,
        steps=[resize, RandomFlip(prob=1.0), *[NcutSubImages(2, 0, 64)] * cut],
    )
    ys, xs = (ViewPreprocessor()(batch)['inputs'][0][0, 0] > 0).nonzero(as_tuple=True)
    white = torch.stack([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]).float()
    assert_close(batch['data_samples'][0].proposals.bboxes[0], white, atol=1, rtol=0)


def test_without_proposals_the_whole_image_is_the_one_sub_image():
    batch = pack_batch(
        np.zeros((6, 9, 3), np.uint8), proposals=[], steps=[NcutSubImages(5, size=8)]
    )
    assert batch['inputs'][0].shape == (3, 8, 8)
    assert batch['data_samples'][0].proposals.bboxes.tolist() == [[0, 0, 8, 8]]
