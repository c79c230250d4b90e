import itertools

import numpy as np
import pytest
import torch
from helpers import pack_batch
from torch.testing import assert_close

from wsod_plugin.models.backbones import AlexNetTrunk, GoogLeNetTrunk, VGG16Trunk
from wsod_plugin.models.image_heads import GLPHead
from wsod_plugin.models.task_modules import SSFCMFusion
from wsod_plugin.models.task_modules.heatmap_scorer import HeatmapScorer
from wsod_plugin.structures.bag import Bag
from wsod_plugin.structures.predictions import ImagePrediction


def make_bag(features, proposals=None):
    """Ten pixels a cell."""
    image = np.zeros((10 * features.shape[2], 10 * features.shape[3], 3), np.uint8)
    return Bag(features, pack_batch(image, proposals=proposals)['data_samples'][0])


@torch.no_grad()
def test_equations_1_and_4():
    head, features = GLPHead(2, 3, feat_channels=4, kernel_size=5), torch.randn(1, 2, 5, 5)
    head.kernel.normal_()
    f, k, w = head.fcm_conv(features)[0], head.kernel / 25, head.classifier.weight
    pooled, maps = torch.zeros(4), torch.zeros(3, 5, 5)
    for i, m, n in itertools.product(range(4), range(5), range(5)):
        term = max(0, f[i, m, n] * k[m, n, i])
        pooled[i] += term
        maps[:, m, n] += term * w[:, i]
    assert_close(head.pool(f[None])[0], pooled)
    predicted = head.predict(make_bag(features))
    assert_close(predicted.heatmaps / 25, maps)
    assert_close(predicted.tag_scores, head.classifier(pooled).sigmoid())


def test_a_fresh_kernel_is_average_pooling_at_any_size():
    convolved = torch.randn(2, 4, 9, 20)
    assert_close(GLPHead(2, 3, feat_channels=4).pool(convolved), convolved.relu().mean((2, 3)))


def test_equations_5_to_7():
    heatmaps = torch.randn(1, 6, 8)
    heatmaps[0, [0, -1]] = heatmaps[0, :, :2] = -1
    fusion = SSFCMFusion(['heat_maps'], mask_thr=0.6, per_region=False)
    regions = fusion.get_candidates(
        make_bag(heatmaps[None]), ImagePrediction(torch.ones(1), heatmaps)
    )
    large = torch.nn.functional.interpolate(heatmaps[None].relu(), (24, 32), mode='bilinear')[0, 0]
    xs, ys = zip(*[(x, y) for y, x in np.ndindex(24, 32) if large[y, x] >= 0.6 * large.max()])
    expected = torch.tensor([[min(xs), min(ys), max(xs) + 1, max(ys) + 1]]) * 2.5
    assert_close(regions.bboxes, expected)


def test_fusion_keeps_an_object_from_each_branch():
    heatmaps = torch.zeros(1, 10, 30)
    heatmaps[0, 1:7, 1:7] = 1
    heatmaps[0, 1:7, 20:26] = 0.4  # Below mask_thr, so only its proposal can find it.
    bag = make_bag(torch.cat([heatmaps, 1 - heatmaps])[None], [[200, 10, 260, 70]])

    def get_left_edges(*branches):
        fusion = SSFCMFusion(branches, mask_thr=0.5, per_region=True)
        detections, _ = fusion(fusion.get_candidates(bag, ImagePrediction(torch.ones(1), heatmaps)))
        return sorted(detections.bboxes[:, 0].round().tolist())

    assert (get_left_edges('heat_maps'), get_left_edges('proposals')) == ([10], [200])
    assert get_left_edges('proposals', 'heat_maps') == [10, 200]


@torch.no_grad()
def test_roi_pooling_of_the_whole_image_gives_its_score():
    head = GLPHead(2, 3, feat_channels=4, kernel_size=5)
    head.kernel.normal_()
    bag = make_bag(torch.randn(1, 2, 5, 5), [[0, 0, 50, 50]])
    assert_close(head.predict_proposal_scores(bag)[0], head.predict(bag).tag_scores)


@pytest.mark.parametrize(
    ('trunk', 'options', 'shape'),
    [
        (VGG16Trunk, {}, (512, 14, 14)),
        (VGG16Trunk, {'dilated': True}, (512, 28, 28)),
        (AlexNetTrunk, {}, (256, 13, 13)),
        (GoogLeNetTrunk, {}, (1024, 7, 7)),
    ],
)
@torch.no_grad()
def test_trunks_are_cut_as_section_4_1_says(trunk, options, shape):
    assert trunk(False, **options).eval()(torch.zeros(1, 3, 224, 224))[0].shape[1:] == shape


def test_subtract_border_ignores_an_offset_of_all_cells():
    head, feats = GLPHead(4, 2, 8, subtract_border=True), torch.randn(1, 4, 5, 6)
    shifted = feats + 3 * torch.randn(4, 1, 1)
    torch.testing.assert_close(head(shifted), head(feats))
    head.subtract_border = False
    assert not head(shifted).allclose(head(feats))


def test_saliency_suppresses_cells_that_resemble_the_border():
    is_object = torch.zeros(1, 8, 8)
    is_object[0, 2:5, 3:6] = 1
    feats = torch.cat([is_object, 1 - is_object])
    plain, weighted = (
        HeatmapScorer(gain=1, gamma=1, saliency_weight=weight).prepare_heatmaps(
            torch.ones(1, 8, 8), feats
        )
        for weight in (0, 1)
    )
    # Standardized, 9 equal cells among 64 are sqrt(55 / 9), and the others -sqrt(9 / 55).
    background = torch.tensor(-((9 / 55) ** 0.5)).sigmoid() / torch.tensor(55 / 9).sqrt().sigmoid()
    assert_close(plain, torch.ones(1, 8, 8))
    assert_close(weighted, is_object + (1 - is_object) * background, atol=1e-4, rtol=0)
