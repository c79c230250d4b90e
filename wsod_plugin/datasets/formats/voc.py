"""PASCAL VOC's XML files: in a VOC tree, beside their images, or in a sibling directory.

VOC's coordinates are 1-based pixel indices that include both ends, so the pixels from ``xmin`` to
``xmax`` have their edges at ``xmin - 1`` and ``xmax``.
"""

import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ...errors import InputError
from ...structures.results import ImageResult, Results
from ...utils.files import PathLike, write_file
from .detections import DETECTIONS_NAME, get_image_root
from .export_images import EXPORT_DESCRIPTION, SPLITS, copy_images, plan_export
from .image_index import ImageIndex
from .records import (
    Box,
    TaggedImage,
    TaggedImages,
    concatenate_records,
    get_match_key,
    merge_records,
    parse_number,
    parse_size,
)
from .source import XML_ERRORS, Candidate, DataSource, read_lines
from .splits import select_split, select_split_files

FORMAT_NAME = 'voc'
VOC_OFFSET = (1, 1, 0, 0)  # Added to the corners of a box, it gives VOC's coordinates.
_SIDES = ('xmin', 'ymin', 'xmax', 'ymax')
_META_NAME = 'dataset_meta.json'  # Datumaro's list of classes.
_INVALID_XML_CHARACTERS = re.compile('[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]')


def find_candidates(source: DataSource) -> list[Candidate]:
    """Recognize each VOC tree, or else the XML files whose root element is ``annotation``."""
    if not (source.is_file or source.index):
        trees = [
            directory.parents[1]
            for pattern in ('ImageSets/Main', '*/ImageSets/Main')
            for directory in sorted(source.path.glob(pattern))
            if any(path.parent == directory for path in source.list_files('.txt'))
        ]
        if trees:
            return [
                Candidate(FORMAT_NAME, tree, functools.partial(_read_tree, source, tree), True)
                for tree in trees
            ]
    paths = [
        path
        for path in source.list_files('.xml')
        if (tag := source.read_xml_tag(path)) == 'annotation'
        or (not tag and source.is_sidecar(path))
    ]
    if not paths:
        return []
    split_paths = select_split_files(paths, source.split, source.directory) if source.split else []
    read = functools.partial(_read_files, source, split_paths or paths)
    return [Candidate(FORMAT_NAME, source.path, read, selects_split=bool(split_paths))]


def _read_tree(source: DataSource, tree: Path) -> TaggedImages:
    directory, split, classes = tree / 'ImageSets' / 'Main', source.split, []
    meta = source.load_json(tree / _META_NAME) if (tree / _META_NAME).is_file() else None
    if isinstance(meta, dict) and meta.get('description') == EXPORT_DESCRIPTION:
        classes = list(map(str, meta.get('labels', [])))
        if not split:
            split_files = [directory / f'{name}.txt' for name in SPLITS]
            parts = [read_voc_split(tree, path, source.images, classes) for path in split_files]
            return concatenate_records(parts, tree)
    paths = [path for path in sorted(directory.glob('*.txt')) if '_' not in path.stem]
    if not split:
        default_splits = ('train', 'trainval', *(path.stem for path in paths if len(paths) == 1))
        split = next((s for s in default_splits if (directory / f'{s}.txt').exists()), 'train')
    split_file = directory / f'{split}.txt'
    if (
        not split_file.is_file()
        and len(matches := select_split(paths, split, lambda p: [p.stem])) == 1
    ):
        split_file = matches[0]
    return read_voc_split(tree, split_file, source.images, classes)


def read_voc_split(
    tree: Path, split_file: Path, images: Path | None = None, classes: Sequence[str] = ()
) -> TaggedImages:
    """Read the images of a VOC tree that ``split_file`` lists.

    A test split most of whose XML files are missing, as VOC2012's, is read as unannotated.
    """
    if not tree.is_dir():
        raise InputError(
            f'{tree}: no such directory. Unpack PASCAL VOC there (or link it), or set data_root'
        )
    if not split_file.is_file():
        splits = sorted(p.stem for p in split_file.parent.glob('*.txt') if '_' not in p.stem)
        raise InputError(f'{split_file}: no such split. Choose one of: {", ".join(splits)}')
    index = ImageIndex(images or tree / 'JPEGImages')
    data = TaggedImages(FORMAT_NAME, split_file, index.root, classes=list(classes))
    data.details['Split'] = split_file.stem
    entries = [
        (number, id, tree / 'Annotations' / f'{id}.xml') for number, id in read_lines(split_file)
    ]
    if split_file.stem == 'test' and 2 * sum(xml.exists() for *_, xml in entries) < len(entries):
        data.is_annotated = False
        data.notes.append('This split has no annotations: it can be predicted, but not scored')
    errors = []
    for line_number, id, xml_path in entries:
        try:
            path = index.root / f'{id}.jpg'
            path = path if path.is_file() else index.find(id)
            root = ElementTree.parse(xml_path).getroot() if data.is_annotated else Element('none')
            data.images.append(_parse_annotation(root, path, index, id))
        except XML_ERRORS as error:
            errors.append(f'{xml_path} (line {line_number} of the split): {error}')
    return merge_records(data, errors)


def _read_files(source: DataSource, xml_paths: Sequence[Path]) -> TaggedImages:
    """Read loose XML files. An image without one has unknown tags, and is left out."""
    index = source.build_index(source.path, _find_image_root(source))
    data, errors = TaggedImages(FORMAT_NAME, source.path, index.root), []
    for xml_path in xml_paths:
        try:
            root = ElementTree.parse(xml_path).getroot()
            # Files get renamed after labeling, so their own name has priority over <filename>.
            paths = index.match_sidecar(source.get_name(xml_path))
            file_name = (root.findtext('filename') or '').strip()
            if len(paths) == 1:
                path = paths[0]
            elif len(named_paths := [path for path in paths if path.name == file_name]) == 1:
                path = named_paths[0]
            else:
                path = index.find(file_name or xml_path.stem)
            data.images.append(_parse_annotation(root, path, index, path.stem))
        except XML_ERRORS as error:
            errors.append(f'{xml_path}: {error}')
    if errors and not data.images and not (source.images or source.index):
        errors.append('If the images are in another directory, pass --images')
    return merge_records(data, errors)


def _find_image_root(source: DataSource) -> Path:
    if source.image_paths or source.is_file:
        return source.directory
    # A format 1 export has no images. The detections file beside it names their directory.
    path = source.path.parent / DETECTIONS_NAME
    root = get_image_root(source.load_json(path)) if path.is_file() else None
    return root if root and root.is_dir() else source.path.parent


def _parse_annotation(root: Element, path: Path, index: ImageIndex, id: str) -> TaggedImage:
    size = parse_size(root.findtext('size/height'), root.findtext('size/width'))
    image = TaggedImage(path, index.get_name(path), [], id=id, stated_size=size)
    for number, element in enumerate(root.findall('object'), 1):
        tag = element.findtext('name', '').strip()
        if not get_match_key(tag):
            raise ValueError(f'object {number} has no <name>')
        is_difficult = get_match_key(element.findtext('difficult', '')) in ('1', 'true')
        sides = [element.findtext(f'bndbox/{side}', '').strip() for side in _SIDES]
        try:
            xmin, ymin, xmax, ymax = map(parse_number, sides if any(sides) else '0000')
        except ValueError:
            raise ValueError(f'object {number} has the box {sides}') from None
        if abs(xmax - xmin) <= 1 and abs(ymax - ymin) <= 1:  # A placeholder such as 0, 0, 1, 1.
            (image.ignored_tags if is_difficult else image.tags).append(tag)
        else:
            image.add_box(Box(tag, (xmin - 1, ymin - 1, xmax, ymax), is_difficult=is_difficult))
    return image


def write_voc(results: Results, output_directory: PathLike) -> Path:
    """Write the self-contained tree ``voc/``, with the splits train and val."""
    directory, images = Path(output_directory, 'voc'), plan_export(results, keep_png=False)
    copy_images(images, directory / 'JPEGImages')
    for image in images:
        text = format_annotation(image.result, image.file_name, results.classes)
        write_file(directory / 'Annotations' / f'{image.stem}.xml', text)
    for split in SPLITS:  # Datumaro would import each image twice if there were a trainval too.
        lines = [f'{image.stem}\n' for image in images if image.split == split]
        write_file(directory / 'ImageSets' / 'Main' / f'{split}.txt', ''.join(lines))
    meta = {'description': EXPORT_DESCRIPTION, 'labels': list(map(_clean_text, results.classes))}
    write_file(directory / _META_NAME, json.dumps(meta))
    return directory


def format_annotation(image: ImageResult, file_name: str, classes: Sequence[str]) -> str:
    """Return the XML of one image. Boxes are rounded to whole pixels inside the image."""
    root = Element('annotation')
    _add_children(root, folder='JPEGImages', filename=file_name)
    _add_children(SubElement(root, 'size'), width=image.width, height=image.height, depth=3)
    _add_children(root, segmented=0)
    for bbox, label in zip(image.bboxes.round().astype(int), image.labels, strict=True):
        sides = np.clip(bbox + VOC_OFFSET, 1, (image.width, image.height) * 2)
        sides[2:] = np.maximum(sides[2:], sides[:2])
        element = SubElement(root, 'object')
        _add_children(element, name=classes[label], pose='Unspecified', truncated=0, difficult=0)
        _add_children(SubElement(element, 'bndbox'), **dict(zip(_SIDES, sides, strict=True)))
    ElementTree.indent(root)
    return ElementTree.tostring(root, 'unicode')


def _clean_text(text: str) -> str:
    return _INVALID_XML_CHARACTERS.sub('\ufffd', text)


def _add_children(parent: Element, **fields: object) -> None:
    for tag, value in fields.items():
        SubElement(parent, tag).text = _clean_text(str(value))
