"""Cached features give what the images give."""

import numpy as np
import pytest
import torch
from helpers import build_tiny_config
from mmcv.transforms import Compose
from mmdet.registry import MODELS
from mmengine.dataset import pseudo_collate
from torch.testing import assert_close

from wsod_plugin.engine.cached_features import CachedFeatures, optimize_pipeline


@pytest.mark.parametrize('name', ['sfcm_vgg16_voc', 'fewer_is_more_vgg16_voc_short'])
def test_a_cached_prefix_gives_the_same_features_and_trains_conv5(name, voc):
    config = build_tiny_config(name, voc)
    backbone = dict(type='VGG16Trunk', pretrained=False, frozen_blocks=4)
    model = MODELS.build({**config.model, 'backbone': backbone})
    model.backbone.init_weights()
    item = dict(img_path=str(voc / 'VOC2007/JPEGImages/000003.jpg'), tags=[0])
    features_by_flip = []
    for prob in (0.0, 1.0):
        settings = [t for t in config.train_dataloader.dataset.pipeline if t.type != 'RandomFlip']
        settings.insert(2, dict(type='RandomFlip', prob=prob))
        plain = Compose([dict(t, long_side=64) if 'long_side' in t else t for t in settings])
        cached = Compose(optimize_pipeline(plain.transforms, model))
        batches = [
            model.data_preprocessor(pseudo_collate([p(dict(item))])) for p in (plain, cached)
        ]
        assert batches[1]['data_samples'][0].inputs_are_features
        expected = model.backbone(batches[0]['inputs'][0])[0]
        [bag] = model.build_bags(*batches[1].values())
        assert (bag.features - expected).norm() < 0.01 * expected.norm()
        assert_close(bag.sample.homography_matrix, batches[0]['data_samples'][0].homography_matrix)
        features_by_flip.append(bag.features)
    assert not torch.allclose(*features_by_flip)
    bag.features.sum().backward()
    trained = [key for key, weight in model.backbone.named_parameters() if weight.grad is not None]
    assert {int(key.split('.')[1]) for key in trained} == {24, 26, 28}


def test_both_views_are_sampled_and_a_corrupt_entry_is_rebuilt(voc):
    config = build_tiny_config('sfcm_vgg16_voc', voc, **{'model.freeze_backbone': True})
    transforms = Compose(config.train_dataloader.dataset.pipeline).transforms
    features = optimize_pipeline(transforms, model := MODELS.build(config.model))[0]
    item = dict(img_path=str(voc / 'VOC2007/JPEGImages/000003.jpg'))
    assert 5 < np.sum([features(item)['flip'] for _ in range(30)]) < 25
    expected = features.fetch_entry(item, False)['features'].clone()
    path = features.cache.get_path(features.get_key(item, False))
    content = path.read_bytes()
    path.write_bytes(content[:-500] + bytes(100) + content[-400:])
    fresh = optimize_pipeline(transforms, model)[0]
    assert fresh.fetch_entry(item, False)['features'].equal(expected)


def test_a_pipeline_with_random_scales_is_not_cached(voc):
    config = build_tiny_config('wsddn_vgg16_voc', voc, **{'model.freeze_backbone': True})
    transforms = Compose(config.train_dataloader.dataset.pipeline).transforms
    optimized = optimize_pipeline(transforms, MODELS.build(config.model))
    assert not any(isinstance(transform, CachedFeatures) for transform in optimized)
