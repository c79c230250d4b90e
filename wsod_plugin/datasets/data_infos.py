"""Converting a reader's records to mmdet's data infos. This module imports without torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InputError, format_error_list
from ..utils.files import PathLike
from ..utils.images import TRANSPOSED_ORIENTATIONS, ImageHeader
from .formats import voc
from .formats.records import Box, TaggedImage, TaggedImages, format_note, get_match_key
from .image_checks import check_images
from .summary import DataSummary
from .tag_statistics import find_cooccurring_labels
from .trusted_boxes import read_trusted_boxes

DataInfo = dict[str, Any]
_MAX_PLACEHOLDER_SIDE = 1.01  # One pixel, with the rounding error of normalized coordinates.


@dataclass
class LoadedData:
    """The decodable images of a data set.

    Attributes:
        infos: Their data infos, by index in the reader's records.
        summary: The description for the user.
        cooccurring_labels: The indices of ``summary.cooccurring_classes``.
    """

    infos: dict[int, DataInfo]
    summary: DataSummary
    cooccurring_labels: list[int]


def load_data_infos(
    data: TaggedImages,
    classes: Sequence[str] | None = None,
    boxes: PathLike | None = None,
    is_quick: bool = False,
) -> LoadedData:
    """Check the images of ``data``, and index their tags and boxes by class.

    Args:
        data: What a reader returned.
        classes: The classes to keep. By default, those of ``data`` and then new ones of ``boxes``.
        boxes: A file or directory of trusted boxes, which replace the tags of their images.
        is_quick: As in ``check_image``.
    """
    trusted = read_trusted_boxes(boxes, data) if boxes else None
    trusted_images = {image.path: image for image in trusted.images} if trusted else {}
    names = {get_match_key(name): name for name in data.classes}
    for box in (box for image in trusted_images.values() for box in image.boxes):
        names.setdefault(get_match_key(box.tag), box.tag)
    classes = list(names.values() if classes is None else classes)
    labels = {get_match_key(name): label for label, name in enumerate(classes)}
    if names and not labels.keys() & names.keys():
        raise InputError(
            f'{data.source}: its tags ({", ".join(list(names.values())[:5])}) are not among the '
            "config's classes. Set metainfo=dict(classes=...), and the heads' num_classes"
        )
    headers, broken_images = check_images([image.path for image in data.images], is_quick)

    infos, errors, incomplete_names = {}, [], []
    for index, image in enumerate(data.images):
        if header := headers.get(image.path):
            infos[index] = _build_data_info(image, index, header, labels, data.format)
            if trusted_image := trusted_images.get(image.path):
                try:
                    if not _add_trusted_instances(infos[index], trusted_image, header, labels):
                        incomplete_names.append(image.name)
                except ValueError as error:
                    errors.append(f'{image.name}: {error}')
    if errors:
        raise InputError(format_error_list(f'{boxes}: boxes that do not fit their image', errors))

    trusted_infos = [info for info in infos.values() if 'trusted_instances' in info]
    boxed_labels = {label for info in trusted_infos for label in info['tags']}
    cooccurring_labels = [
        label
        for label in find_cooccurring_labels([info['tags'] for info in infos.values()])
        if label not in boxed_labels
    ]
    summary = DataSummary(
        data.format,
        data.source,
        classes,
        {info['img_path']: [classes[label] for label in info['tags']] for info in infos.values()},
        dict(data.details),
        [*data.notes, *(trusted.notes if trusted else [])],
        broken_images,
        [classes[label] for label in cooccurring_labels],
        [name for key, name in names.items() if key not in labels],
    )
    if trusted:
        box_count = sum(len(info['trusted_instances']) for info in trusted_infos)
        summary.details['Boxes'] = f'{box_count:,} in {len(trusted_infos):,} images, from {boxes}'
    for heading, note_names in (
        ('Boxes left out, since a tag of the image has none', incomplete_names),
        ('Classes left out, not in the config', summary.omitted_classes),
        (
            'Images with tags left out, objects marked difficult',
            [info['file_name'] for info in infos.values() if info['ignored_tags']],
        ),
    ):
        summary.notes += format_note(heading, note_names)
    return LoadedData(infos, summary, cooccurring_labels)


def _get_labels(tags: Sequence[str], labels: dict[str, int]) -> list[int]:
    return sorted({labels[key] for key in map(get_match_key, tags) if key in labels})


def _build_data_info(
    image: TaggedImage, index: int, header: ImageHeader, labels: dict[str, int], format_name: str
) -> DataInfo:
    # mmdet reads VOC's xmax as the last pixel's index, and its metric adds 1 to each side.
    offset = 1 if format_name == voc.FORMAT_NAME else 0
    instances = [
        {
            'bbox': [*bbox[:2], bbox[2] - offset, bbox[3] - offset],
            'bbox_label': labels[key],
            'ignore_flag': box.is_difficult or box.is_crowd,
        }
        for box in image.boxes
        if (key := get_match_key(box.tag)) in labels
        and (bbox := compute_upright_bbox(box, image, header))
    ]
    return {
        'img_id': index if image.id is None else image.id,
        'img_path': str(image.path),
        'file_name': image.name,
        'height': header.height,
        'width': header.width,
        'tags': _get_labels(image.tags, labels),
        'ignored_tags': _get_labels(image.ignored_tags, labels),
        'instances': instances,
    }


def _add_trusted_instances(
    info: DataInfo, image: TaggedImage, header: ImageHeader, labels: dict[str, int]
) -> bool:
    """Replace the tags of ``info`` by the boxes of ``image``. Return False if a tag has no box."""
    height, width, _ = header
    stated_height, stated_width = size = image.stated_size or (height, width)
    if image.boxes and size != (height, width) and not _is_stored_size(image, header):
        raise ValueError(
            f'the boxes are for {stated_width:g}x{stated_height:g} pixels, and the image has '
            f'{width}x{height}'
        )
    instances: list[dict[str, Any]] = []
    for box in image.boxes:
        key = get_match_key(box.tag)
        if key in labels and (bbox := compute_upright_bbox(box, image, header)):
            limits = (width, height) * 2
            clipped = [float(min(max(v, 0), limit)) for v, limit in zip(bbox, limits, strict=True)]
            if clipped[0] == clipped[2] or clipped[1] == clipped[3]:
                raise ValueError(f'the box {bbox} is outside the {width}x{height} image')
            instances.append({'bbox': clipped, 'bbox_label': labels[key]})
    tags = sorted({instance['bbox_label'] for instance in instances})
    if tags != _get_labels(image.tags + image.ignored_tags, labels):
        return False
    info.update(trusted_instances=instances, tags=tags, ignored_tags=[])
    return True


def _is_stored_size(image: TaggedImage, header: ImageHeader) -> bool:
    """Return whether the labeling tool ignored an EXIF rotation by a quarter turn."""
    height, width, orientation = header
    is_transposed = orientation in TRANSPOSED_ORIENTATIONS and height != width
    return is_transposed and image.stated_size == (width, height)


def compute_upright_bbox(box: Box, image: TaggedImage, header: ImageHeader) -> list[float] | None:
    """Return a box in the upright image's pixels, or None if it has no area or is one pixel."""
    height, width, orientation = header
    xs, ys = box.corners[0::2], box.corners[1::2]
    if box.is_normalized:
        xs, ys = tuple(x * width for x in xs), tuple(y * height for y in ys)
    elif _is_stored_size(image, header):
        xs, ys = (
            tuple(width - y if orientation in (6, 7) else y for y in ys),
            tuple(height - x if orientation in (7, 8) else x for x in xs),
        )
    (x1, x2), (y1, y2) = sorted(xs), sorted(ys)
    has_area = x1 < x2 and y1 < y2 and max(x2 - x1, y2 - y1) > _MAX_PLACEHOLDER_SIDE
    return [x1, y1, x2, y2] if has_area else None
