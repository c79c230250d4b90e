"""Describing a data set without training on it. This module imports without torch."""

from ..datasets.data_infos import load_data_infos
from ..datasets.formats import read_tags
from ..datasets.summary import DataSummary
from ..utils.files import PathLike


def inspect(
    data: PathLike,
    split: str | None = None,
    images: PathLike | None = None,
    format: str | None = None,
    image_column: str | None = None,
    tag_column: str | None = None,
    tag_separator: str | None = None,
    boxes: PathLike | None = None,
) -> DataSummary:
    """Return what ``train`` and ``label`` would train on. The arguments are ``TagDataset``'s."""
    records = read_tags(data, split, images, format, image_column, tag_column, tag_separator)
    return load_data_infos(records, boxes=boxes, is_quick=True).summary
