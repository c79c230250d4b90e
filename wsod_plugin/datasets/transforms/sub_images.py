"""Cutting an image into sub-images along its proposals (Fewer is More, section 3.1)."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from ...errors import InputError
from ...ops.bboxes import clip_bboxes, project_bboxes
from ...utils.cache import Cache, Entry
from ...utils.images import read_image_size, resize
from ...utils.limits import MAX_CUT_PROPOSALS
from .pixels import ResultsDict, get_homography_matrix

_CACHE_VERSION = 3


@TRANSFORMS.register_module()
class NcutSubImages(BaseTransform):
    """Cluster the proposals by a normalized cut, filter each cluster by density, and crop it.

    Afterwards ``proposals`` holds the kept boxes of one sub-image after another, and
    ``proposal_ranks`` their original indices. For each sub-image, ``num_proposals_per_sub_image``
    has their count, ``sub_image_bboxes`` its box and ``sub_image_num_clusters`` its m.

    Args:
        m: The number of sub-images, or several values for the ensemble. m = 1 is the uncut image.
        drop: The fraction of each cluster that the density filter removes.
        size: The side that each crop is resized to. With None nothing is cropped, and the
            sub-images use the whole image's feature map.
    """

    def __init__(
        self, m: int | Sequence[int] = 5, drop: float = 0.1, size: int | None = 224
    ) -> None:
        self.cluster_counts = (m,) if isinstance(m, int) else tuple(m)
        if min(self.cluster_counts) < 1 or not 0 <= drop < 1:
            raise InputError(f'NcutSubImages needs m >= 1 and 0 <= drop < 1, not {m} and {drop}.')
        self.drop, self.crop = drop, CropSubImages(size) if size else None
        self.needs_pixels = self.crop is not None
        self.cache = Cache('cuts', [_CACHE_VERSION, self.cluster_counts, drop])

    def cluster_bboxes(self, bboxes: np.ndarray) -> np.ndarray:
        """Return each of N boxes' cluster id in each cut, or -1 where it is dropped."""
        if len(bboxes) > MAX_CUT_PROPOSALS:
            raise InputError(
                f'A cut takes at most {MAX_CUT_PROPOSALS:,} proposals. Lower max_boxes.'
            )

        def compute_entry() -> Entry:
            from ...ops.ncut import filter_by_density, normalized_cuts  # Numba is slow to import.

            cuts = normalized_cuts(bboxes, self.cluster_counts)
            filtered = [
                filter_by_density(bboxes, cluster_ids, self.drop if m > 1 else 0)
                for m, cluster_ids in zip(self.cluster_counts, cuts, strict=True)
            ]
            return {'cluster_ids': torch.from_numpy(np.stack(filtered).astype(np.int16))}

        key = hashlib.sha256(bboxes.tobytes()).hexdigest()[:32]
        return self.cache.fetch(key, compute_entry)['cluster_ids'].numpy()

    def group_proposals(self, results: ResultsDict) -> ResultsDict:
        """The part of the transform that needs no pixels."""
        height, width = results.get('ori_shape') or read_image_size(results['img_path'])
        image_bbox = np.array([0, 0, width, height], np.float32)
        bboxes = results['proposals'] if len(results['proposals']) else image_bbox[None]
        member_inds, sub_image_bboxes, num_clusters = [], [], []
        for m, cluster_ids in zip(self.cluster_counts, self.cluster_bboxes(bboxes), strict=True):
            for cluster_id in range(cluster_ids.max() + 1):
                member_inds.append(np.flatnonzero(cluster_ids == cluster_id))
                edges = bboxes.T.take(member_inds[-1], axis=1)  # NumPy reduces rows much faster.
                enclosing = np.concatenate([edges[:2].min(1), edges[2:].max(1)])
                sub_image_bboxes.append(enclosing if m > 1 else image_bbox)
                num_clusters.append(m)
        ranks = np.concatenate(member_inds)
        return {
            **results,
            'proposals': bboxes.take(ranks, axis=0),
            'proposal_ranks': ranks,
            'num_proposals_per_sub_image': [len(inds) for inds in member_inds],
            'sub_image_bboxes': np.stack(sub_image_bboxes),
            'sub_image_num_clusters': num_clusters,
        }

    def transform(self, results: ResultsDict) -> ResultsDict:
        results = self.group_proposals(results)
        return self.crop(results) if self.crop else results


@dataclass
class CropSubImages(BaseTransform):
    """Replace ``img`` by a ``size``×``size`` crop for each of ``sub_image_bboxes``."""

    size: int

    def transform(self, results: ResultsDict) -> ResultsDict:
        image, matrix, size = results['img'], get_homography_matrix(results), self.size
        height, width = image.shape[:2]
        bboxes = project_bboxes(
            torch.from_numpy(results['sub_image_bboxes']), torch.from_numpy(matrix)
        )
        crops, matrices = [], []
        for bbox in clip_bboxes(bboxes, height, width).numpy():
            left, top = min(int(bbox[0]), width - 1), min(int(bbox[1]), height - 1)
            right, bottom = np.maximum(np.ceil(bbox[2:]).astype(int), (left + 1, top + 1))
            crops.append(resize(image[top:bottom, left:right], size, size))
            x, y = size / (right - left), size / (bottom - top)
            matrices.append(np.array([[x, 0, -x * left], [0, y, -y * top], [0, 0, 1]]) @ matrix)
        return {
            **results,
            'img': np.stack(crops),
            'img_shape': (size, size),
            'homography_matrix': np.stack(matrices).astype(np.float32),
        }
