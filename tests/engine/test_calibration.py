from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenes import scene

from wsod_plugin.apis import WSODInferencer
from wsod_plugin.datasets.holdout_sampler import HoldoutSampler
from wsod_plugin.engine.hooks import CalibrationHook
from wsod_plugin.engine.thresholds import select_score_thresholds
from wsod_plugin.engine.training_images import create_bag_builder


class InfoList(list):
    get_data_info = list.__getitem__


def test_thresholds_separate_each_class_and_an_unseen_class_borrows():
    is_tagged = np.arange(40)[:, None] % 2 == [0, 1, 2]
    scores = np.where(is_tagged, [0.9, 0.5, 0], [0.6, 0.1, 0])
    thresholds = select_score_thresholds(scores, is_tagged)
    assert ((scores >= thresholds) == is_tagged).all() and 0.1 < thresholds[2] < 0.9


def test_without_negatives_the_threshold_keeps_the_positives_and_is_not_zero():
    scores = np.linspace(0.5, 0.9, 20)[:, None]
    assert 0.3 < select_score_thresholds(scores, np.ones((20, 1), bool)) < 0.5


@given(st.integers(1, 300), st.integers(0, 5))
def test_held_out_images_are_never_sampled_and_trusted_ones_repeat(num_images, num_trusted):
    infos = InfoList(dict(tags=[int(index < 5)]) for index in range(num_images))
    infos += [dict(tags=[0], trusted_instances=[])] * num_trusted
    sampler = HoldoutSampler(infos, at_least=1, at_most=10_000, seed=0)
    counts = Counter(sampler)
    assert counts.keys() == set(range(len(infos))) - set(sampler.holdout_inds)
    without_boxes = InfoList(dict(tags=info['tags']) for info in infos)
    earlier_inds = HoldoutSampler(without_boxes, at_least=1, at_most=1).holdout_inds
    assert len(earlier_inds) == min(len(infos) // 10, max(0, num_images - 5 + num_trusted - 20))
    assert sampler.holdout_inds == [index for index in earlier_inds if index < num_images]
    assert min(sampler.holdout_inds, default=5) >= 5  # The rare class keeps all its images.
    assert num_images < 50 or all(counts[num_images + n] > 2 for n in range(num_trusted))


def test_the_stored_thresholds_reproduce_the_tags_of_new_images(map_refine):
    inferencer, matches = WSODInferencer(map_refine.work_dir), []
    for seed in range(100, 110):
        image, _, labels = scene(seed, 96, 128)
        result = inferencer.detect(image)
        is_kept = result.scores >= np.take(inferencer.score_thresholds, result.labels)
        matches.append(set(result.labels[is_kept].tolist()) == set(labels))
    assert sum(matches) >= 8 and len(set(inferencer.score_thresholds)) > 1
    assert inferencer.model.inverted_labels == []


@pytest.mark.filterwarnings('ignore')
def test_an_inverted_class_is_flagged(map_refine):
    detector = WSODInferencer(map_refine.work_dir).detector
    with torch.no_grad():
        for parameter in detector.map_head.classifier.parameters():
            parameter[1] *= -1
    dataloader = map_refine.train_dataloader
    CalibrationHook(2, 8)._calibrate(detector, dataloader, create_bag_builder(map_refine))
    assert detector.calibration.is_inverted.tolist() == [False, True, False]
