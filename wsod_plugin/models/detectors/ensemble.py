"""Fewer is More's ensemble, from one checkpoint for each m."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from torch import Tensor

from ...structures.bag import Bag
from ...structures.predictions import ScoredProposals
from ...utils.checkpoints import load_checkpoint
from .weak_detector import Candidates, WeakDetector


@MODELS.register_module()
class CutEnsemble(WeakDetector):
    """Tests each cut of an image with the model that was trained for its m.

    Args:
        members: Pairs of an m and a checkpoint. Any other m uses this detector's own weights.
        **detector: For ``WeakDetector``.
    """

    def __init__(self, members: Sequence[tuple[int, str]], **detector: Any) -> None:
        super().__init__(**detector)
        # A plain dict keeps the members out of this detector's own checkpoint.
        self.members = {m: WeakDetector(**detector).eval() for m, _ in members}
        for m, path in members:
            self.members[m].load_state_dict(load_checkpoint(path)['state_dict'])

    def build_bags(self, inputs: Sequence[Tensor], samples: Sequence[DetDataSample]) -> list[Bag]:
        """Return bags of the inputs themselves: each member extracts its own features."""
        return [Bag(*pair) for pair in zip(inputs, samples, strict=True)]

    def predict_candidates(self, bag: Bag) -> Candidates:
        parts: list[Any] = []
        for m in dict.fromkeys(bag.sample.sub_image_num_clusters):
            member = self.members[m].to(bag.features.device) if m in self.members else self
            views, sample = _select_cut(bag.features, bag.sample, m)
            [cut_bag] = WeakDetector.build_bags(member, [views], [sample])
            parts.append(WeakDetector.predict_candidates(member, cut_bag)[0])
        candidates = ScoredProposals(
            torch.cat([part.bboxes for part in parts]),
            torch.cat([part.scores for part in parts]),
            torch.stack([part.tag_scores for part in parts]).mean(0),
            torch.cat([part.ensemble_inds for part in parts]),
            is_aligned=True,
        )
        return candidates, None


def _select_cut(views: Tensor, sample: DetDataSample, m: int) -> tuple[Tensor, DetDataSample]:
    """Return the views and the sample with only the sub-images of the cut into ``m`` clusters."""
    num_clusters, counts = sample.sub_image_num_clusters, sample.num_proposals_per_sub_image
    start = num_clusters.index(m)
    in_cut = slice(start, start + num_clusters.count(m))
    cut = copy.deepcopy(sample)
    cut.set_metainfo(
        {
            'sub_image_num_clusters': num_clusters[in_cut],
            'num_proposals_per_sub_image': counts[in_cut],
        }
    )
    cut.proposals = cut.proposals[sum(counts[:start]) : sum(counts[: in_cut.stop])]
    cut.proposals.sub_image_inds = cut.proposals.sub_image_inds - start
    if len(views) > 1:
        views, cut.homography_matrix = views[in_cut], cut.homography_matrix[in_cut]
    return views, cut
