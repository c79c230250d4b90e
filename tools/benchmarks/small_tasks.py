#!/usr/bin/env python
"""CorLoc of the pseudo boxes on small random tasks: two to four VOC classes, 14 images each."""

import argparse
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.transforms import Compose
from mmengine import Config, DictAction
from mmengine.dataset import pseudo_collate
from mmengine.registry import init_default_scope

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from wsod_plugin.apis.loading import read_config  # isort: skip

from mmdet.registry import DATASETS, MODELS

from wsod_plugin.engine.cached_features import optimize_pipeline
from wsod_plugin.ops.bboxes import bbox_iou

IMAGES_PER_CLASS, FAILURE_CORLOC = 14, 15


def train_map_head(config: Config, bags: list[Any], num_classes: int) -> torch.nn.Module:
    """Run the config's first stage, without the runner's overhead."""
    head = MODELS.build({**config.model.map_head, 'num_classes': num_classes})
    for label in range(num_classes):
        head.set_concept(
            label, [b for b in bags if label in b.tags], [b for b in bags if label not in b.tags]
        )
    settings, loader = config.optim_wrapper.optimizer, config.train_dataloader
    optimizer = torch.optim.AdamW(
        head.parameters(), settings.lr, weight_decay=settings.weight_decay
    )
    num_epochs = config.custom_hooks[0].stages[1].begin
    num_steps = num_epochs * loader.sampler.at_least // loader.batch_size
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.02, num_steps)
    for _ in range(num_steps):
        optimizer.zero_grad()
        sum(head.loss(random.choices(bags, k=loader.batch_size)).values()).backward()
        optimizer.step()
        scheduler.step()
    return head


def run_task(config: Config, model: Any, dataset: Any, seed: int) -> Iterator[tuple[int, float]]:
    """Yield each of the task's VOC labels with its CorLoc in percent."""
    random.seed(seed)
    labels, inds = random.sample(range(model.num_classes), random.randint(2, 4)), set()
    for label in labels:
        tagged = [i for i in range(len(dataset)) if label in dataset.get_cat_ids(i)]
        inds.update(random.sample(tagged, min(IMAGES_PER_CLASS, len(tagged))))
    batch = model.data_preprocessor(pseudo_collate([dataset[i] for i in sorted(inds)]))
    bags = model.build_bags(*batch.values())
    for bag in bags:
        bag.sample.set_metainfo({'tags': [k for k, v in enumerate(labels) if v in bag.tags]})
    head, hits = train_map_head(config, bags, len(labels)), [[] for _ in labels]
    for bag in bags:
        with torch.no_grad():
            instances = model.pseudo_labeler(bag, head.predict(bag))
        objects = bag.sample.gt_instances.cat(
            [bag.sample.gt_instances, bag.sample.ignored_instances]
        )
        for tag in bag.tags:
            tagged = instances[instances.labels == tag]
            top = bag.project_to_image(tagged.bboxes[tagged.scores.argsort()[-1:]])
            ious = bbox_iou(top, objects.bboxes[objects.labels == labels[tag]])
            hits[tag].append(bool((ious > 0.5).any()))
    yield from zip(labels, (100 * np.mean(class_hits) for class_hits in hits), strict=True)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--config', default='map_refine_sam_dinov2s_voc')
    parser.add_argument('--num-tasks', type=int, default=25)
    parser.add_argument('--cfg-options', nargs='+', action=DictAction, default={})
    arguments = parser.parse_args()
    init_default_scope('mmdet')
    config = read_config(arguments.config)
    config.merge_from_dict(arguments.cfg_options)
    model = MODELS.build(config.model)
    model.backbone.init_weights()
    dataset = DATASETS.build({**config.train_dataloader.dataset, 'test_mode': True})
    dataset.pipeline = Compose(optimize_pipeline(dataset.pipeline.transforms, model))
    results = [
        r for seed in range(arguments.num_tasks) for r in run_task(config, model, dataset, seed)
    ]
    failures = [dataset.metainfo['classes'][k] for k, corloc in results if corloc < FAILURE_CORLOC]
    print(f'Mean CorLoc over {len(results)} classes: {np.mean([r[1] for r in results]):.1f}')
    print(f'Below {FAILURE_CORLOC}: {len(failures)} ({", ".join(failures)})')
