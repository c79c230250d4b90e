"""The interface of image heads."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from mmengine.model import BaseModule
from torch import Tensor

from ...structures.bag import Bag
from ...structures.predictions import ImagePrediction


class BaseImageHead(BaseModule, metaclass=ABCMeta):
    """A head that learns to predict an image's tags.

    Attributes:
        provides: What it predicts besides tag scores: 'heatmaps', and 'proposal_scores' if it
            implements ``predict_proposal_scores``.
        uses_trusted_boxes: Whether ``loss`` reads ``bag.trusted_instances``.
        train_cfg: The detector's, set when the head is built.
        test_cfg: The detector's, set when the head is built.
    """

    provides: ClassVar[frozenset[str]] = frozenset()
    uses_trusted_boxes: ClassVar[bool] = False
    train_cfg: dict[str, Any]
    test_cfg: dict[str, Any]

    def __init__(self, num_classes: int, init_cfg: dict[str, Any] | None = None) -> None:
        super().__init__(init_cfg)
        self.num_classes = num_classes

    @abstractmethod
    def forward(self, feats: Tensor) -> Tensor:
        """Return the logits of B×C×h×w features."""

    @abstractmethod
    def loss(self, bags: Sequence[Bag]) -> dict[str, Tensor]:
        """Return the batch's losses. Keys contain 'loss'."""

    @abstractmethod
    def predict(self, bag: Bag) -> ImagePrediction:
        """Return one image's tag scores, and its heatmaps if the head provides them."""

    def predict_proposal_scores(self, bag: Bag) -> Tensor:
        """Return N×K probabilities for ``bag.proposals``."""
        raise NotImplementedError

    def calibrate(self, bags: Iterable[Bag]) -> None:
        """Fit any statistics on training images, after the last step. The default does nothing."""
