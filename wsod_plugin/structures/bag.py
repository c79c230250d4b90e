"""One image as the heads receive it."""

import functools
from dataclasses import dataclass

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from ..errors import InputError
from ..ops.bboxes import clip_bboxes, project_bboxes
from ..ops.stitching import stitch_maps
from ..ops.tensor_utils import new_tensor_async


@dataclass
class Bag:
    """The features of an image's V views, with its proposals and tags.

    Images are never padded to a common size, so a result does not depend on the batch.

    Attributes:
        features: V×C×h×w. V is 1 unless the pipeline crops sub-images.
        sample: The data sample.
        pseudo_instances: In training, the pseudo labeler's output or the trusted boxes. On the
            CPU: ``bboxes`` in cells, ``labels``, ``scores`` (loss weights) and h×w ``masks``.
    """

    features: Tensor
    sample: DetDataSample
    pseudo_instances: InstanceData | None = None

    @property
    def feature_map(self) -> Tensor:
        """The C×h×w features, for a head that does not support cropped sub-images."""
        if len(self.features) > 1:
            raise InputError(
                f'The pipeline gives {len(self.features)} crops per image, and a head of this '
                'model takes whole images. Set size=None in NcutSubImages, or remove it.'
            )
        return self.features[0]

    @functools.cached_property
    def feature_scale(self) -> Tensor:
        """Cells per pixel of a view, for ``x1, y1, x2, y2``."""
        (height, width), (rows, columns) = self.sample.img_shape, self.features.shape[2:]
        return new_tensor_async([columns / width, rows / height] * 2, self.sample.homography_matrix)

    @functools.cached_property
    def proposals(self) -> Tensor:
        """N×4, in the cells of their views."""
        if 'proposals' not in self.sample:
            raise InputError(
                'This model requires proposals. Add GenerateProposals to the pipeline.'
            )
        return self.sample.proposals.bboxes * self.feature_scale

    @functools.cached_property
    def trusted_instances(self) -> InstanceData | None:
        """The user's complete ``bboxes``, in cells, and ``labels``; None if there are none."""
        if 'trusted_instances' not in self.sample:
            return None
        instances = self.sample.trusted_instances
        return InstanceData(bboxes=self.project_to_cells(instances.bboxes), labels=instances.labels)

    @property
    def tags(self) -> list[int]:
        """The labels that the image is tagged with."""
        return self.sample.tags

    @functools.cached_property
    def tag_labels(self) -> Tensor:
        """``tags`` as a tensor on the features' device."""
        return new_tensor_async(self.tags, self.features, torch.long)

    def get_multi_hot_labels(self, num_classes: int) -> Tensor:
        """Return ``num_classes`` floats that are 1 for the image's tags and 0 elsewhere."""
        if (label := max(self.tags, default=0)) >= num_classes:
            raise InputError(
                f'Tag label {label} of {self.sample.get("img_path")} is out of range for '
                f"num_classes={num_classes}. Set each head's num_classes to the class count."
            )
        labels = torch.zeros(num_classes)
        labels[self.tags] = 1
        return labels.to(self.features.device, non_blocking=True)

    def project_to_cells(self, bboxes: Tensor) -> Tensor:
        """Map ...×4 boxes from the original image's pixels to the cells of the first view."""
        projected = project_bboxes(bboxes, self.sample.homography_matrix[0]) * self.feature_scale
        return clip_bboxes(projected, *self.features.shape[2:])

    def project_to_image(self, bboxes: Tensor, view_inds: Tensor | int = 0) -> Tensor:
        """Map ...×4 boxes from the cells of their views to the original image's pixels."""
        inverse = torch.linalg.inv_ex(self.sample.homography_matrix).inverse[view_inds]
        projected = project_bboxes(bboxes / self.feature_scale, inverse)
        return clip_bboxes(projected, *self.sample.ori_shape)

    def stitch_features(self, size: tuple[int, int]) -> Tensor:
        """Merge the views' features into one map of the original image, of ``size``."""
        matrices = self.sample.homography_matrix
        image_sides, view_sides = (
            new_tensor_async([width, height, 1], matrices)
            for height, width in (self.sample.ori_shape, self.sample.img_shape)
        )
        return stitch_maps(self.features, matrices * image_sides / view_sides[:, None], size)
