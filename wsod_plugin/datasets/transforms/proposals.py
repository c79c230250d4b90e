"""Adding proposals to a sample."""

from typing import Any

from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from ...proposals.cached import CachedProposals
from .pixels import ResultsDict


@TRANSFORMS.register_module()
class GenerateProposals(BaseTransform):
    """Add ``proposals``, generated once per image and cached. It follows the image's loading.

    A data set's ``proposal_file`` takes precedence.

    Args:
        method: A registered generator, such as 'selective_search' or 'edge_boxes'.
        max_boxes: The maximum number of proposals.
        min_side: Boxes narrower or lower than this, in pixels, are dropped unless all are.
        **options: For the method, such as ``model`` for 'edge_boxes'.
    """

    needs_pixels = False

    def __init__(
        self,
        method: str = 'selective_search',
        max_boxes: int = 2000,
        min_side: float = 0,
        **options: Any,
    ) -> None:
        self.source = CachedProposals(method, max_boxes, **options)
        self.max_boxes, self.min_side = max_boxes, min_side

    def transform(self, results: ResultsDict) -> ResultsDict:
        if 'proposals' in results:
            bboxes = results['proposals'][: self.max_boxes]
        elif results.get('img_path') is None:
            bboxes = self.source.generate(results['img'])
        else:
            bboxes = self.source.for_file(results['img_path'])
        if self.min_side:
            is_large = (bboxes[:, 2:] - bboxes[:, :2] >= self.min_side).all(axis=1)
            bboxes = bboxes[is_large] if is_large.any() else bboxes
        return {**results, 'proposals': bboxes}
