"""Finding a table's delimiter, header and image column."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....errors import InputError
from ..image_index import ImageIndex, has_image_suffix
from ..records import get_match_key
from ..source import DataSource
from . import headings
from .headings import get_heading_key
from .sheets import Row, Sheet, read_sheets

_NUM_SAMPLED_ROWS = 200
_NUM_HEADER_ROWS = 10
_FOOTER_OR_COMMENT = re.compile(r'(grand )?totals?:?|sum|#.*', re.I | re.S)


@dataclass
class Table:
    """The data rows of a sheet. ``header`` is empty if it has none."""

    path: Path
    title: str
    header: list[str]
    rows: list[Row]
    image_column: int

    def get_heading(self, column: int) -> str:
        return self.header[column] if column < len(self.header) else ''

    def format_columns(self, columns: Sequence[int]) -> str:
        """Return the headings of ``columns``, or their 1-based numbers, for a message."""
        names = [self.get_heading(column) or f'column {column + 1}' for column in columns]
        return ', '.join(names[:20]) + (', ...' if len(names) > 20 else '')


@dataclass
class _ImageColumn:
    rank: tuple[int, ...]
    sheet: Sheet
    sampled_rows: list[Row]
    column: int


def get_cell(row: Row, column: int) -> str:
    """Return a cell's text. Trailing empty cells are not stored."""
    return row[1][column] if column < len(row[1]) else ''


def find_tables(path: Path, source: DataSource, index: ImageIndex) -> list[Table]:
    """Return a table for each sheet that names images. If none does, record the cause."""
    options: defaultdict[str, list[_ImageColumn]] = defaultdict(list)
    errors, max_row_count = [], 0
    sheets = read_sheets(path, source)
    for sheet in sheets:
        try:
            rows = list(itertools.islice(sheet.rows, _NUM_SAMPLED_ROWS))
        except InputError as error:  # It may only be the wrong delimiter.
            errors.append(error)
            continue
        max_row_count = max(max_row_count, len(rows))
        options[sheet.title] += _rank_image_columns(sheet, rows, index, source.image_column)
    tables = [_build_table(path, columns, index) for columns in options.values() if columns]
    if errors and not any(len(row[1]) > 1 for table in tables for row in table.rows):
        raise errors[0]
    if sheets and not tables:
        if source.image_column:
            source.rejections[path] = f'it has no column {source.image_column!r} of image names'
        elif max_row_count < 2:
            source.rejections[path] = 'the table is empty, or its one row names no image'
        else:
            source.rejections[path] = (
                f'no column names images in {index.root}. Pass --images or --image-column'
            )
    return tables


def _rank_image_columns(
    sheet: Sheet, rows: list[Row], index: ImageIndex, image_column: str | None
) -> list[_ImageColumn]:
    # Distinct names are counted, or a 0/1 column would pass for the files 0.jpg and 1.jpg.
    cells = {pair for _, row_cells in rows for pair in enumerate(row_cells)}
    match_counts = Counter(column for column, cell in cells if index.match(cell))
    suffix_columns = {column for column, cell in cells if has_image_suffix(cell)}
    options = []
    for column in sorted(match_counts.keys() | suffix_columns):
        top_cells = [get_cell(row, column) for row in rows[:_NUM_HEADER_ROWS]]
        names = {str(column + 1), *map(get_match_key, top_cells)}
        if image_column and get_match_key(str(image_column)) not in names:
            continue
        image_rows = [
            row for row in rows if has_image_suffix(c := get_cell(row, column)) or index.match(c)
        ]
        top_keys = [get_heading_key(cell) for cell in top_cells if not has_image_suffix(cell)]
        # Class ids and row numbers match files such as 1.jpg by chance.
        is_id_column = suffix_columns and all(
            re.fullmatch(r'\d\d?', get_cell(row, column)) for row in image_rows
        )
        rank = (
            match_counts[column] > 0 and not is_id_column,
            any(len(row[1]) > 1 for row in rows),
            column in suffix_columns,
            match_counts[column],
            any(headings.IMAGE.fullmatch(key) for key in top_keys if key not in ('id', 'name')),
            any(len(row[1]) > 1 for row in image_rows),
        )
        options.append(_ImageColumn(rank, sheet, rows, column))
    return options


def _build_table(path: Path, options: list[_ImageColumn], index: ImageIndex) -> Table:
    best = max(options, key=lambda option: option.rank)
    rows, column = [*best.sampled_rows, *best.sheet.rows], best.column

    def is_image_name(cell: str) -> bool:
        return has_image_suffix(cell) or bool(index.match(cell))

    header: list[str] = []
    if best.sheet.has_header:
        header, rows = rows[0][1], rows[1:]
    else:
        first_index = next(i for i, row in enumerate(rows) if is_image_name(get_cell(row, column)))
        header, rows = _split_header(rows, first_index, column)
    rows = [
        row
        for row in rows
        if row[1] != header
        and not (
            _FOOTER_OR_COMMENT.fullmatch(row[1][0]) and not is_image_name(get_cell(row, column))
        )
    ]
    table = Table(path, best.sheet.title, header, rows, column)
    for option in options:
        if option.sheet is best.sheet and option.rank == best.rank and option.rank[0]:
            cell_pairs = (
                (get_cell(r, column), get_cell(r, option.column)) for r in best.sampled_rows
            )
            if any(index.match(first) != index.match(second) for first, second in cell_pairs):
                raise InputError(
                    f'{path}: the columns {table.format_columns([column, option.column])} name '
                    'different images. Choose one with --image-column'
                )
    if best.sheet.delimiter:
        _check_quotes(table, best.sheet.delimiter, index)
    return table


def _split_header(rows: list[Row], first_index: int, column: int) -> tuple[list[str], list[Row]]:
    """Return the header and the data rows, given the first row that names an existing image.

    A row above that one is a title, the header, or a data row whose image is missing.
    """
    data_rows = rows[first_index : first_index + _NUM_SAMPLED_ROWS]
    values = {pair for _, cells in data_rows for pair in enumerate(cells) if pair[1]}

    def count_known_headings(row: Row) -> int:
        key = get_heading_key(get_cell(row, column))
        is_image_heading = bool(headings.IMAGE.fullmatch(key)) and not re.search(r'\d', key)
        return is_image_heading + any(headings.TAGS.fullmatch(get_heading_key(c)) for c in row[1])

    def is_data_row(row: Row) -> bool:
        has_values = not values.isdisjoint(enumerate(row[1]))
        return has_values or bool(re.search(r'\d', get_cell(row, column)))

    indices = [i for i in range(first_index) if len(rows[i][1]) > 1]
    header_indices = [i for i in indices if count_known_headings(rows[i])] or [
        i for i in indices if not is_data_row(rows[i])
    ]
    if not header_indices:
        return [], rows[min(indices, default=first_index) :]
    header_index = max(
        header_indices, key=lambda i: (sum(map(bool, rows[i][1])), count_known_headings(rows[i]))
    )
    return rows[header_index][1], rows[header_index + 1 :]


def _check_quotes(table: Table, delimiter: str, index: ImageIndex) -> None:
    """Refuse a multi-line cell that holds the following rows."""
    for line_number, cells in table.rows:
        for line in (line for cell in cells if '\n' in cell for line in cell.split('\n')[1:]):
            name = get_cell((0, line.split(delimiter)), table.image_column).strip(' "')
            if (delimiter in line or has_image_suffix(name)) and index.match(name):
                raise InputError(
                    f'{table.path}, line {line_number}: a quote is not closed, so the row of '
                    f'{name!r} is part of this cell'
                )
