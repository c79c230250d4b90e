from pathlib import Path

import pytest
import torch
from helpers import load_weights, train
from mmdet.registry import DATASETS
from mmengine.registry import PARAM_SCHEDULERS
from torch.testing import assert_close
from torchvision.ops import box_iou

from wsod_plugin.apis.loading import read_config
from wsod_plugin.apis.warm_start import shorten_instance_stage
from wsod_plugin.engine.training_images import create_bag_builder
from wsod_plugin.ops.concepts import compute_concept_maps
from wsod_plugin.utils.checkpoints import load_checkpoint

SELF_TRAINING_BEGIN, NUM_EPOCHS = 9, 11


def test_concepts_and_second_round_instances_lie_on_the_objects(map_refine):
    detector, peak_hits, ious = map_refine.model, [], []
    build_bag = create_bag_builder(map_refine)
    annotated = DATASETS.build({**map_refine.cfg.train_dataloader.dataset, 'test_mode': True})
    for index in range(10):
        bag, objects = build_bag(index), annotated.get_data_info(index)['instances']
        bboxes, labels = (torch.tensor([o[key] for o in objects]) for key in ('bbox', 'bbox_label'))
        bboxes = bag.project_to_cells(bboxes.float().to(bag.features.device)).cpu()
        maps = compute_concept_maps(detector.map_head.concepts, bag.feature_map)
        for tag in bag.tags:
            y, x = (maps[tag] == maps[tag].max()).nonzero()[0].cpu() + 0.5
            x1, y1, x2, y2 = bboxes[labels == tag].T
            peak_hits.append(((x1 < x) & (x < x2) & (y1 < y) & (y < y2)).any())
        detector.add_pseudo_instances(bag)
        instances = bag.pseudo_instances
        assert set(instances.labels.tolist()) == set(bag.tags)
        is_same_class = labels[:, None] == instances.labels
        ious += (box_iou(bboxes, instances.bboxes) * is_same_class).amax(1).tolist()
    assert sum(peak_hits) > 0.8 * len(peak_hits)
    assert sum(iou > 0.7 for iou in ious) > 0.8 * len(ious)


def test_the_teacher_keeps_the_weights_from_the_start_of_self_training(map_refine):
    teacher_weights = map_refine.model.teacher.head.state_dict(prefix='roi_head.')
    start, end = (
        load_checkpoint(Path(map_refine.work_dir, f'epoch_{epoch}.pth'))
        for epoch in (SELF_TRAINING_BEGIN, NUM_EPOCHS)
    )
    for name, weight in teacher_weights.items():
        assert weight.cpu().equal(start['state_dict'][name])
        assert not weight.cpu().equal(end['state_dict'][name])
    assert 'teacher_state_dict' not in end


@pytest.mark.parametrize('epoch', [1, SELF_TRAINING_BEGIN + 1])
def test_resuming_restores_the_concepts_and_the_teacher(epoch, map_refine, tmp_path):
    config = map_refine.cfg.copy()
    checkpoint = Path(map_refine.work_dir, f'epoch_{epoch}.pth')
    config.update(work_dir=str(tmp_path), resume=True, load_from=str(checkpoint))
    train(config)
    assert_close(load_weights(tmp_path), load_weights(map_refine.work_dir), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ('is_warm_start', 'expected'),
    [(False, {0: 1, 3: 1, 9: 0.51, 15: 0.5, 17: 0.255, 19: 0.01}), (True, {3: 1, 6: 0.02})],
)
def test_each_stage_has_its_own_decay_of_the_rate(is_warm_start, expected):
    config, steps_per_epoch = read_config('map_refine_sam_dinov2s_voc'), 100
    if is_warm_start:
        shorten_instance_stage(config)
    optimizer, rates = torch.optim.SGD([torch.zeros(1)], lr=1), []
    optimizer.step()
    schedulers = [
        PARAM_SCHEDULERS.build(
            cfg, default_args=dict(optimizer=optimizer, epoch_length=steps_per_epoch)
        )
        for cfg in config.param_scheduler
    ]
    for _ in range(config.train_cfg.max_epochs):
        rates.append(optimizer.param_groups[0]['lr'])
        for scheduler in schedulers:
            for _ in range(1 if scheduler.by_epoch else steps_per_epoch):
                scheduler.step()
    rates.append(optimizer.param_groups[0]['lr'])
    assert len(rates) - 1 == max(expected)
    assert {epoch: rates[epoch] for epoch in expected} == pytest.approx(expected, rel=0.02)
