"""Every method on a simulated second GPU."""

from unittest import mock

import cv2
import pytest
import torch
from helpers import build_tiny_config
from mmdet.registry import DATASETS, MODELS
from mmengine.utils import digit_version
from scenes import scene
from simulated_gpu import GPU, SimulatedGPU
from tiny_models import METHODS, build_model, compute_losses, make_batch
from torch.testing import assert_close
from torch.utils.data import DataLoader

from wsod_plugin.datasets.transforms import NcutSubImages
from wsod_plugin.engine.hooks.fill_cache_hook import fill_cache, keep_features_on_device

pytestmark = pytest.mark.skipif(
    digit_version(torch.__version__) < digit_version('2.10') or torch.cuda.is_available(),
    reason='the simulation needs a recent torch, and no real GPU',
)
# The most operator calls and synchronizations in the forward pass of a step with one image.
STEP_LIMITS = {
    ('sfcm_vgg16_voc', 'map_head'): (60, 0),
    ('fewer_is_more_vgg16_voc', 'tag_head'): (80, 0),
    ('fewer_is_more_vgg16_voc', 'roi_head'): (150, 0),
    ('wsddn_vgg16_voc', 'roi_head'): (80, 0),
    ('oicr_dinov2s_voc', 'roi_head'): (350, 0),
    ('mist_dinov2s_voc', 'roi_head'): (550, 0),
    ('pcl_dinov2s_voc', 'roi_head'): (1200, 35),  # Its graph's size depends on the scores.
    ('map_refine_sam_dinov2s_voc', 'map_head'): (130, 0),
    ('map_refine_sam_dinov2s_voc', 'roi_head'): (200, 1),
}


@pytest.fixture
def image_path(tmp_path):
    cv2.imwrite(path := str(tmp_path / 'scene.png'), scene(0, 48, 64)[0])
    return path


def test_the_simulation_detects_mixed_devices_and_synchronization():
    with SimulatedGPU() as gpu:
        values = torch.ones(2, device=GPU)
        with pytest.raises(AssertionError, match='mixes'):
            values + torch.ones(2)
        with pytest.raises(AssertionError, match='cuda:0'):
            values.to('cuda:0')
        assert not gpu.synchronizations
        assert values.sum().item() == 2 and len(values[values > 0]) == 2
        assert gpu.synchronizations.total() == 2


@pytest.mark.parametrize('name', [*METHODS, 'map_refine_sam_dinov2s_voc', 'sfcm_dinov2s_voc'])
@pytest.mark.parametrize('fields', [{}, {'known_tags': [0, 2]}], ids=['detect', 'label'])
def test_predictions_match_those_on_the_cpu(name, fields, image_path):
    model = build_model(name).eval().requires_grad_(False)

    def predict_scores():
        sample = model.test_step(make_batch(img_path=image_path, **fields))[0]
        return sample.pred_instances.scores.cpu()[:3]

    expected = predict_scores()
    with SimulatedGPU():
        model.to(GPU)
        scores = predict_scores()
    assert len(expected) > 0
    assert_close(scores, expected, rtol=0.05, atol=1e-4)


def test_crops_are_stitched_on_the_device():
    model = build_model('fewer_is_more_vgg16_voc_short').eval().requires_grad_(False)
    batch = make_batch(num_proposals=30, steps=[NcutSubImages([1, 2], size=32)])
    with SimulatedGPU():
        instances = model.to(GPU).test_step(batch)[0].pred_instances
        assert len(instances) > 0 and instances.scores.device == GPU


@pytest.mark.parametrize(('name', 'head'), STEP_LIMITS)
def test_operator_calls_and_synchronizations_of_a_training_step(name, head, image_path):
    model = build_model(name, freeze_backbone=True)
    model.set_trained_heads([head])
    features = torch.rand(1, 6, 8, 32)
    with SimulatedGPU() as gpu:
        model.to(GPU)
        for _ in range(2):  # The first step computes the pseudo labels.
            gpu.calls.clear(), gpu.synchronizations.clear()
            losses = compute_losses(model, make_batch(features=features, img_path=image_path))
        counts = gpu.calls.total(), gpu.synchronizations.total()
        assert all(loss.device == GPU and loss.isfinite() for loss in losses.values())
    max_calls, max_synchronizations = STEP_LIMITS[name, head]
    assert counts[0] <= max_calls and counts[1] <= max_synchronizations


@pytest.mark.parametrize('num_workers', [0, 1])
def test_features_stay_on_the_device_while_half_of_its_memory_is_free(num_workers, voc):
    config = build_tiny_config('map_refine_dinov2s_voc', voc)
    model = MODELS.build(config.model)
    dataset = DATASETS.build({**config.train_dataloader.dataset, 'indices': 3})
    fill_cache(dataset, model)
    expected = [dataset[index]['inputs'] for index in range(3)]
    memory_readings = [(free_bytes, 10**9) for free_bytes in (9e8, 6e8, 5e8)]
    with SimulatedGPU(), mock.patch('torch.cuda.mem_get_info', side_effect=memory_readings):
        model.data_preprocessor.to(GPU)
        keep_features_on_device(DataLoader(dataset, num_workers=num_workers))
        for _ in range(2):
            inputs = [dataset[index]['inputs'] for index in range(3)]
            assert [x.is_cuda for x in inputs] == [not num_workers, not num_workers, False]
            assert_close([x.cpu() for x in inputs], expected, rtol=0, atol=0)
            inputs[0].zero_()
