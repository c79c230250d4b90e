"""CVAT's XML format for images."""

import functools
import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ...errors import InputError
from .records import (
    Box,
    TaggedImage,
    TaggedImages,
    format_error,
    get_enclosing_corners,
    merge_records,
    parse_number,
    parse_size,
    parse_xywh,
    rotate_corners,
)
from .source import XML_ERRORS, Candidate, DataSource
from .splits import select_split

FORMAT_NAME = 'cvat'


def find_candidates(source: DataSource) -> list[Candidate]:
    """Recognize each XML file whose root element is ``annotations``."""
    return [
        Candidate(FORMAT_NAME, path, functools.partial(_read_file, source, path), True)
        for path in source.list_annotation_files('.xml')
        if source.read_xml_tag(path) == 'annotations'
    ]


def _read_file(source: DataSource, path: Path) -> TaggedImages:
    try:
        root = ElementTree.parse(path).getroot()
    except XML_ERRORS as error:
        raise InputError(f'{path}: cannot be read as XML: {error}') from error
    if root.find('track') is not None:
        raise InputError(f'{path} has video tracks. Export it as "CVAT for images"')
    elements = root.findall('image')
    if source.split:
        file_names = source.get_parts(path.with_suffix(''))
        elements = select_split(
            elements,
            source.split,
            lambda e: [e.get('subset', ''), *e.get('name', '').split('/')[:-1], *file_names],
        )
        if not elements:
            raise InputError(f'{path} has no images in the subset {source.split!r}')
    index = source.build_index(path)
    classes = [name.text for name in root.findall('meta//labels/label/name') if name.text]
    data, errors = TaggedImages(FORMAT_NAME, path, index.root, classes=classes), []
    for number, element in enumerate(elements, 1):
        try:
            name = element.attrib['name']
            # A project's export has a directory for each subset, which the names omit.
            subset_name = f'{element.get("subset", "")}/{name}'
            has_subset = element.get('subset') and len(index.match(subset_name)) == 1
            image_path = index.find(subset_name if has_subset else name)
            size = parse_size(element.get('height'), element.get('width'))
            image = TaggedImage(image_path, index.get_name(image_path), [], stated_size=size)
            for shape in element.findall('*[@label]'):
                if corners := _parse_corners(shape):
                    image.add_box(Box(shape.attrib['label'], corners))
                else:
                    image.tags.append(shape.attrib['label'])
            data.images.append(image)
        except XML_ERRORS as error:
            errors.append(f'image {number}: {format_error(error)}')
    return merge_records(data, errors)


def _parse_corners(shape: Element) -> tuple[float, ...] | None:
    """Return the box around a shape, or None for a tag or a shape without an extent."""

    def parse_attributes(*names: str) -> list[float]:
        return [parse_number(shape.attrib[name]) for name in names]

    if shape.tag == 'polygon':
        return get_enclosing_corners([*map(parse_number, re.split('[,;]', shape.attrib['points']))])
    if shape.tag == 'mask':
        return parse_xywh(parse_attributes('left', 'top', 'width', 'height'))
    if shape.tag == 'box':
        x1, y1, x2, y2 = parse_attributes('xtl', 'ytl', 'xbr', 'ybr')
    elif shape.tag == 'ellipse':
        x, y, x_radius, y_radius = parse_attributes('cx', 'cy', 'rx', 'ry')
        x1, y1, x2, y2 = x - x_radius, y - y_radius, x + x_radius, y + y_radius
    else:
        return None
    degrees = parse_number(shape.get('rotation', 0))
    return rotate_corners((x1, y1, x2, y2), degrees, ((x1 + x2) / 2, (y1 + y2) / 2))
