"""The interface of instance heads."""

from abc import ABCMeta, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from mmengine.model import BaseModule
from torch import Tensor

from ...structures.bag import Bag
from ...structures.predictions import ImagePrediction, ScoredProposals


class BaseInstanceHead(BaseModule, metaclass=ABCMeta):
    """A head that scores boxes. mmdet's ``BaseRoIHead`` takes padded batches, so it is no base.

    Attributes:
        requires: What it reads, of 'proposals' (from the pipeline), 'heatmaps' (from the map head)
            and 'pseudo_instances' (from the pseudo labeler).
        uses_trusted_boxes: Whether ``loss`` learns from the user's boxes, which arrive as
            ``bag.pseudo_instances``.
        train_cfg: The detector's, set when the head is built.
        test_cfg: The detector's, set when the head is built.
    """

    requires: ClassVar[frozenset[str]] = frozenset({'proposals'})
    uses_trusted_boxes: bool = False
    train_cfg: dict[str, Any]
    test_cfg: dict[str, Any]

    def __init__(self, num_classes: int, init_cfg: dict[str, Any] | None = None) -> None:
        super().__init__(init_cfg)
        self.num_classes = num_classes

    @abstractmethod
    def forward(self, feats: Tensor, rois: Tensor) -> tuple[Tensor, ...]:
        """Return the raw outputs for C×h×w features and N×4 RoIs in cells."""

    @abstractmethod
    def loss(self, bags: Sequence[Bag]) -> dict[str, Tensor]:
        """Return the batch's losses. Keys contain 'loss'."""

    @abstractmethod
    def predict(self, bag: Bag, image: ImagePrediction | None) -> ScoredProposals:
        """Return one image's scored boxes. ``image`` is the map head's output, if there is one."""
