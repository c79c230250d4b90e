"""The last transform of a pipeline."""

from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from ...ops.bboxes import clip_bboxes, project_bboxes
from .pixels import ResultsDict, get_homography_matrix

_META_KEYS = (
    'img_id',
    'img_path',
    'file_name',
    'ori_shape',
    'img_shape',
    'scale_factor',
    'flip',
    'tags',
    'ignored_tags',
    'known_tags',
    'sub_image_num_clusters',
    'num_proposals_per_sub_image',
)


@TRANSFORMS.register_module()
class PackTagInputs(BaseTransform):
    """Pack an image's V views: the image itself, its crops, or the cached features of either.

    ``inputs`` is C×(V·H)×W, the views stacked vertically, so that one view has the shape that
    mmdet's tools expect. ``docs/extending.md`` lists the data sample's fields.
    """

    needs_pixels = False

    def transform(self, results: ResultsDict) -> ResultsDict:
        metainfo = {key: results[key] for key in _META_KEYS if key in results}
        metainfo.update(inputs_are_features='features' in results, pad_shape=results['img_shape'])
        sample = DetDataSample(metainfo=metainfo)
        matrices = torch.tensor(get_homography_matrix(results), dtype=torch.float32).view(-1, 3, 3)
        sample.homography_matrix = matrices
        if 'features' in results:
            views = results['features']
        else:
            views = torch.from_numpy(np.ascontiguousarray(results['img']))

        if 'proposals' in results:
            bboxes = torch.tensor(results['proposals'], dtype=torch.float32)
            counts = torch.tensor(results.get('num_proposals_per_sub_image', [len(bboxes)]))
            sub_image_inds = torch.repeat_interleave(counts)
            bboxes = project_bboxes(bboxes, matrices[sub_image_inds if len(matrices) > 1 else 0])
            sample.proposals = InstanceData(
                bboxes=clip_bboxes(bboxes, *results['img_shape']),
                sub_image_inds=sub_image_inds,
                ranks=torch.as_tensor(results.get('proposal_ranks', np.arange(len(bboxes)))),
            )
        instances = results.get('instances', [])
        sample.gt_instances = _pack_instances([i for i in instances if not i['ignore_flag']])
        if 'instances' in results:
            sample.ignored_instances = _pack_instances([i for i in instances if i['ignore_flag']])
        if 'trusted_instances' in results:
            sample.trusted_instances = _pack_instances(results['trusted_instances'])
        inputs = views.reshape(-1, *views.shape[-2:]).permute(2, 0, 1)
        return {'inputs': inputs, 'data_samples': sample}


def _pack_instances(instances: list[dict[str, Any]]) -> InstanceData:
    return InstanceData(
        bboxes=torch.tensor([i['bbox'] for i in instances], dtype=torch.float32).view(-1, 4),
        labels=torch.tensor([i['bbox_label'] for i in instances], dtype=torch.long),
    )
