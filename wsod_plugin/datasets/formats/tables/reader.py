"""Recognizing tables, and converting their rows to tagged images."""

import functools
from collections.abc import Sequence
from pathlib import Path

from ....errors import InputError
from ..image_index import ImageIndex, has_image_suffix
from ..records import (
    STRUCTURE_ERRORS,
    Box,
    TaggedImage,
    TaggedImages,
    format_error,
    format_note,
    merge_records,
    parse_number,
    parse_size,
    parse_xywh,
)
from ..source import Candidate, DataSource, read_lines
from ..splits import select_split
from . import headings
from .cells import (
    DEFAULT_SEPARATORS,
    infer_separators,
    is_number,
    normalize_value,
    parse_flag,
    parse_tags,
)
from .columns import ColumnSelector, TagColumns
from .layout import Table, find_tables, get_cell
from .sheets import TABLE_SUFFIXES, Row

FORMAT_NAME = 'table'
_MIN_CONFIDENCE = 0.5
_SEPARATOR_NAMES = {'space': ' ', 'tab': '\t', '\\t': '\t', '\\n': '\n'}
_CORNER_HEADINGS = (('xmin', 'ymin', 'xmax', 'ymax'), ('x1', 'y1', 'x2', 'y2'))
_XYWH_HEADINGS = (('x', 'y', 'w', 'h'), ('bboxx', 'bboxy', 'bboxwidth', 'bboxheight'))
_MAX_TEXT_FILES = 20  # A directory with more text files has one per image, and they are no tables.


def find_candidates(source: DataSource) -> list[Candidate]:
    """Recognize each table that has a column of image names and a column that may hold tags."""
    paths = source.list_annotation_files(*TABLE_SUFFIXES)
    text_paths = [path for path in paths if path.suffix.lower() in ('.txt', '.json')]
    excluded_paths = set(filter(source.is_sidecar, text_paths))
    if len(text_paths) - len(excluded_paths) > _MAX_TEXT_FILES:
        excluded_paths.update(path for path in text_paths if path.parent != source.directory)
    candidates = []
    for path in paths:
        if path not in excluded_paths:
            try:
                candidates += _find_file_candidates(source, path)
            except (InputError, OSError) as error:
                source.parse_errors[path] = str(error)
            # A README or a list of class names is not worth a message.
            if path.suffix.lower() == '.txt' and not source.is_file:
                source.rejections.pop(path, None)
    return candidates


def _find_file_candidates(source: DataSource, path: Path) -> list[Candidate]:
    index = source.build_index(path)
    tables = find_tables(path, source, index)
    if path.suffix.lower() == '.txt' and not source.is_file:
        tables = [table for table in tables if _is_image_list(table, index)]
    split_tables = select_split(tables, source.split, lambda t: [t.title]) if source.split else []
    readers = [
        _TableReader(table, source, index, bool(split_tables)) for table in split_tables or tables
    ]
    if tables and not any(reader.may_hold_tags for reader in readers):
        source.rejections[path] = 'it names images, but no column holds tags. Pass --tag-column'
    readers = [reader for reader in readers if reader.may_hold_tags]
    readers = [reader for reader in readers if reader.is_explicit] or readers
    if len(readers) > 1:
        titles = ', '.join(reader.table.title for reader in readers)
        raise InputError(f'{path}: several worksheets hold tags. Choose one with --split: {titles}')
    return [
        Candidate(
            FORMAT_NAME,
            path,
            reader.read,
            selects_split=bool(split_tables) or reader.split_column is not None,
            is_explicit=reader.is_explicit,
        )
        for reader in readers
    ]


def _is_image_list(table: Table, index: ImageIndex) -> bool:
    """Return whether most lines name an image, which the prose of a README does not."""
    names = [get_cell(row, table.image_column) for row in table.rows[:100]]
    match_count = sum(has_image_suffix(name) or bool(index.match(name)) for name in names)
    has_names = any(has_image_suffix(name) or not name.isdecimal() for name in names)
    return match_count > max(1, len(names) / 2) and (has_names or len(set(names)) == len(names))


class _TableReader:
    """Reads one table. An ambiguity in its columns is raised only if it is read."""

    def __init__(self, table: Table, source: DataSource, index: ImageIndex, is_split: bool) -> None:
        self.table, self.source, self.index = table, source, index
        self.selector = ColumnSelector(table)
        self.split_column = None if is_split else self.selector.find_split_column()
        self.columns, self.error = TagColumns(is_explicit=False), None
        try:
            self.columns = self.selector.select(source.tag_column)
        except InputError as error:
            self.error = error
        self.may_hold_tags = bool(self.error or self.columns.lists or self.columns.flags)
        self.is_explicit = self.columns.is_explicit or bool(
            self.selector.find_columns(headings.TAGS)
        )
        self._columns_by_key = {key.replace(' ', ''): c for c, key in self.selector.keys.items()}

    def read(self) -> TaggedImages:
        if self.error:
            raise self.error
        table, columns = self.table, self.columns
        data, errors = TaggedImages(FORMAT_NAME, table.path, self.index.root), []
        rows = self._select_rows()
        separators = self._choose_separators()
        for row in filter(self._is_annotated, rows):
            try:
                data.images.append(self._parse_row(row, separators))
            except STRUCTURE_ERRORS as error:
                errors.append(f'line {row[0]}: {format_error(error)}')
        if errors and not data.images and not (self.source.images or self.source.index):
            errors.insert(0, 'If the images are in another directory, pass --images')
        self._name_class_ids(data)

        details = {
            'Worksheet': table.title,
            'Image column': table.format_columns([table.image_column]),
            'Tag columns': table.format_columns(columns.lists or columns.flags),
            'Tag separator': '' if separators == DEFAULT_SEPARATORS else repr(separators[0]),
        }
        used_columns = {*columns.lists, *columns.flags, *self._bbox_columns, columns.presence}
        if columns.presence is not None:
            details['Presence column'] = table.format_columns([columns.presence])
        if self.source.split:
            used_columns.add(self.split_column)
        data.details.update({heading: text for heading, text in details.items() if text})
        unused_columns = [
            table.format_columns([column])
            for column in self.selector.columns
            if self.selector.values[column] and column not in used_columns
        ]
        data.notes += format_note('Columns not read', unused_columns)
        return merge_records(data, errors)

    def _select_rows(self) -> list[Row]:
        split, column = self.source.split, self.split_column
        if not split or column is None:
            return self.table.rows
        if rows := select_split(self.table.rows, split, lambda row: [get_cell(row, column)]):
            return rows
        splits = ', '.join(sorted(self.selector.values[column]))
        raise InputError(f'{self.table.path}: no split {split!r}. Choose one of: {splits}')

    def _is_annotated(self, row: Row) -> bool:
        """Return False for a task in a Label Studio export that nobody has annotated."""
        is_export = self._columns_by_key.keys() >= {'annotationid', 'leadtime'}
        return not is_export or bool(get_cell(row, self._columns_by_key['annotationid']))

    def _choose_separators(self) -> tuple[str, ...]:
        table, lists = self.table, self.columns.lists
        if separator := self.source.tag_separator:
            return (_SEPARATOR_NAMES.get(separator, separator),)
        image_count = len({get_cell(row, table.image_column) for row in table.rows})
        if len(lists) != 1 or image_count < 0.9 * len(table.rows):  # A column or a row per tag.
            return DEFAULT_SEPARATORS
        cells = {get_cell(row, lists[0]) for row in table.rows}
        key = self.selector.keys[lists[0]]
        is_list_column = not key or (key.endswith('s') and not key.endswith(('class', 'species')))
        if separators := infer_separators(cells, is_list_column):
            return separators
        example = max(sorted(cells), key=lambda cell: len(cell.split()))
        raise InputError(
            f'{table.path}: {example!r} could be one tag, or several with a space between them. '
            "Pass --tag-separator space for several, or --tag-separator ';' for one"
        )

    def _parse_row(self, row: Row, separators: Sequence[str]) -> TaggedImage:
        path = self.index.find(get_cell(row, self.table.image_column))
        image = TaggedImage(path, self.index.get_name(path), [])
        for column in self.columns.flags:
            if parse_flag(get_cell(row, column), heading := self.table.get_heading(column)):
                image.tags.append(heading)
        items = [i for c in self.columns.lists for i in parse_tags(get_cell(row, c), separators)]
        if items and self._is_present(row):
            corners = self._parse_corners(row)
            for item in items:
                if isinstance(item, Box):
                    image.add_box(item)
                elif corners:
                    image.add_box(Box(item, corners, self._are_corners_normalized))
                else:
                    image.tags.append(item)
        if self._bbox_columns and self._columns_by_key.keys() >= {'height', 'width'}:
            size = (get_cell(row, self._columns_by_key[key]) for key in ('height', 'width'))
            image.stated_size = parse_size(*size)
        return image

    def _is_present(self, row: Row) -> bool:
        column = self.columns.presence
        if column is None:
            return True
        cell, key = get_cell(row, column), self.selector.keys[column]
        if headings.CONFIDENCE.fullmatch(key):
            if not cell:
                raise ValueError(f'the tag has no value under {self.table.get_heading(column)!r}')
            if is_number(value := normalize_value(cell)):
                return float(value) >= _MIN_CONFIDENCE
        is_inverted = bool(headings.ABSENCE.fullmatch(key)) and cell.lower() not in (
            'present',
            'absent',
        )
        return parse_flag(cell, self.table.get_heading(column)) != is_inverted

    @functools.cached_property
    def _bbox_columns(self) -> list[int]:
        for keys in (*_CORNER_HEADINGS, *_XYWH_HEADINGS):
            if self._columns_by_key.keys() >= set(keys):
                return [self._columns_by_key[key] for key in keys]
        return []

    @functools.cached_property
    def _are_corners_normalized(self) -> bool:
        values = {value for c in self._bbox_columns for value in self.selector.values[c]}
        numbers = [float(value) for value in values if is_number(value)]
        return max(numbers, default=0) <= 1 and not all(map(float.is_integer, numbers))

    def _parse_corners(self, row: Row) -> tuple[float, ...] | None:
        cells = [get_cell(row, column) for column in self._bbox_columns]
        if not any(cells):
            return None
        if any(self._columns_by_key.keys() >= set(keys) for keys in _CORNER_HEADINGS):
            return tuple(map(parse_number, cells))
        return parse_xywh(cells)

    def _name_class_ids(self, data: TaggedImages) -> None:
        """Replace 0-based class ids by the lines of a ``classes.txt`` beside the table."""
        path = self.table.path.with_name('classes.txt')
        tags = {tag for image in data.images for tag in image.tags}
        if '0' not in tags or not path.is_file() or any(image.boxes for image in data.images):
            return
        names = {str(line_number - 1): name for line_number, name in read_lines(path)}
        if tags <= names.keys():
            data.classes, data.details['Class names'] = list(names.values()), str(path)
            for image in data.images:
                image.tags = [names[tag] for tag in image.tags]
