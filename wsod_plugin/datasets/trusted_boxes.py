"""The ``boxes`` option: complete boxes for some images of a data set."""

import functools
import os
from pathlib import Path, PurePosixPath

from ..errors import InputError
from ..utils.files import PathLike
from .formats.export_images import get_flat_stems
from .formats.image_index import ImageIndex
from .formats.recognition import read_source
from .formats.records import TaggedImages, format_note, get_match_key
from .formats.source import DataSource


class _DatasetIndex(ImageIndex):
    """Prefers a data set's images to other files, and knows their names in our exports."""

    def __init__(self, data: TaggedImages) -> None:
        self._image_paths = [image.path for image in data.images]
        super().__init__(data.root, paths=self._image_paths)
        self._root_index = ImageIndex(data.root)

    @functools.cached_property
    def _paths_by_export_stem(self) -> dict[str, list[Path]]:
        root = os.path.commonpath({path.parent for path in self._image_paths})
        stems = get_flat_stems([path.relative_to(root).as_posix() for path in self._image_paths])
        return {get_match_key(s): [path] for s, path in zip(stems, self._image_paths, strict=True)}

    def _match_export(self, name: str) -> list[Path]:
        return self._paths_by_export_stem.get(get_match_key(PurePosixPath(name).stem), [])

    def match(self, name: str) -> list[Path]:
        paths = super().match(name) or self._root_index.match(name)
        return paths or ([] if '/' in name else self._match_export(name))

    def match_sidecar(self, name: str) -> list[Path]:
        paths = super().match_sidecar(name) or self._root_index.match_sidecar(name)
        is_flat = len(PurePosixPath(name).parts) <= 2
        return paths if len(paths) == 1 or not is_flat else self._match_export(name) or paths


def read_trusted_boxes(path: PathLike, data: TaggedImages) -> TaggedImages:
    """Read the boxes that ``path``, in any format, gives for the images of ``data``.

    A listed image without boxes has no object. One that is not in ``data`` is left out.
    """
    boxes = read_source(DataSource(Path(os.path.abspath(path)), index=_DatasetIndex(data)))
    if any(i.tags for i in boxes.images) and not any(i.boxes for i in boxes.images):
        raise InputError(f'{path} has tags but no boxes, so it cannot be used as --boxes')
    data_paths = {image.path for image in data.images}
    other_names = [image.name for image in boxes.images if image.path not in data_paths]
    boxes.images = [image for image in boxes.images if image.path in data_paths]
    if other_names and not boxes.images:
        raise InputError(f'{path} lists no image of {data.source}. Its first is {other_names[0]}')
    boxes.notes = format_note('Boxes left out, image not in the data', other_names)
    return boxes
