"""Test-time augmentation."""

from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.model import BaseTTAModel

from ...structures.predictions import ScoredProposals


@MODELS.register_module()
class ProposalTTAModel(BaseTTAModel):
    """Merges the views' candidates and then applies NMS once.

    If every view scores the same proposals, each proposal's scores and boxes are averaged.
    Otherwise the views' candidates are concatenated.
    """

    def test_step(self, data: dict[str, Any]) -> list[DetDataSample]:
        detector, view_bags = self.module, []
        for inputs, samples in zip(data['inputs'], data['data_samples'], strict=True):
            batch = detector.data_preprocessor({'inputs': inputs, 'data_samples': samples})
            view_bags.append(detector.build_bags(batch['inputs'], batch['data_samples']))
        results = []
        for bags in zip(*view_bags, strict=True):
            candidates, images = zip(*map(detector.predict_candidates, bags), strict=True)
            results.append(detector.postprocess(bags[0], self.merge_preds(candidates), images[0]))
        return results

    def merge_preds(self, data_samples_list: Any) -> ScoredProposals:
        views: list[ScoredProposals] = list(data_samples_list)
        tag_scores = torch.stack([view.tag_scores for view in views]).mean(0)
        if views[0].is_aligned and len({view.bboxes.shape for view in views}) == 1:
            bboxes = torch.stack([view.bboxes for view in views]).mean(0)
            scores = torch.stack([view.scores for view in views]).mean(0)
            return ScoredProposals(bboxes, scores, tag_scores, views[0].ensemble_inds)
        bboxes = torch.cat([view.bboxes for view in views])
        return ScoredProposals(bboxes, torch.cat([view.scores for view in views]), tag_scores)
