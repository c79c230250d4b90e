"""Training images as testing sees them, for the hooks that compute statistics on them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from mmcv.transforms import Compose

from ..structures.bag import Bag
from ..utils.checkpoints import get_inference_cfg
from .cached_features import optimize_pipeline
from .unwrap import unwrap_model

BagBuilder = Callable[[int], Bag]


def create_bag_builder(runner: Any) -> BagBuilder | None:
    """Return a function from a training image's index to its bag, through the test pipeline.

    Return None if the config has no test pipeline.
    """
    if not (pipeline_cfg := get_inference_cfg(runner.cfg)['pipeline']):
        return None
    detector, dataset = unwrap_model(runner), runner.train_dataloader.dataset
    pipeline = Compose(optimize_pipeline(Compose(pipeline_cfg).transforms, detector))

    @torch.no_grad()
    def build_bag(index: int) -> Bag:
        return detector.build_single_bag(pipeline(dataset.get_data_info(index)))

    return build_bag


def split_training_inds(dataloader: Any) -> tuple[list[int], list[int]]:
    """Return the indices that are trained on, in a fixed random order, and the held-out ones."""
    holdout_inds = getattr(dataloader.sampler, 'holdout_inds', [])
    shuffled = np.random.default_rng(0).permutation(len(dataloader.dataset))
    return shuffled[~np.isin(shuffled, holdout_inds)].tolist(), holdout_inds
