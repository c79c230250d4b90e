"""The result record that is exported, reviewed and reloaded. It imports without torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass(slots=True)
class ImageResult:
    """The N instances of one image, by descending score, in the upright image's pixels.

    Attributes:
        path: The image file, or None for an array.
        height: Of the upright image.
        width: Of the upright image.
        bboxes: N×4 float ``x1, y1, x2, y2``, 0-based.
        scores: N floats in [0, 1].
        labels: N class indices.
        polygons: For each instance, its mask's outlines as P×2 arrays of ``x, y`` (an empty list
            for an instance without a mask). None if the model gives no masks.
        heatmaps: Low-resolution uint8 heatmaps by class index.
        tag_scores: The image-level probability of each class, if a model predicted them.
        certainty: In [0, 1]. The report and the review page show the lowest first.
        is_trusted: Whether the boxes are the user's and not the model's.
    """

    path: Path | None
    height: int
    width: int
    bboxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    polygons: list[list[np.ndarray]] | None = None
    heatmaps: dict[int, np.ndarray] = field(default_factory=dict)
    tag_scores: np.ndarray | None = None
    certainty: float = 1.0
    is_trusted: bool = False


@dataclass
class Results:
    """Results for image files.

    Attributes:
        images: One result per image.
        names: Each image's POSIX path relative to ``root``.
        root: The absolute directory that ``names`` start from.
        classes: The class names that the labels index.
        warnings: Messages for the summary and the report.
    """

    images: Sequence[ImageResult]
    names: list[str]
    root: Path
    classes: list[str]
    warnings: list[str] = field(default_factory=list)
