"""The cells of a table file, as text."""

import csv
import io
import itertools
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....errors import InputError
from ....utils.images import IMAGE_SUFFIXES
from ....utils.limits import MAX_CLASSES, MAX_TABLE_BYTES, MAX_TABLE_ROWS
from ..image_index import has_image_suffix
from ..label_studio import is_task_list
from ..source import DataSource, read_lines, read_text

TABLE_SUFFIXES = ('.csv', '.tsv', '.txt', '.lst', '.xlsx', '.xlsm', '.jsonl', '.ndjson', '.json')
Row = tuple[int, list[str]]  # The line number, and the cells.
_IMAGE_NAME_END = re.compile(rf'(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))})"?(?=\s)', re.I)
_MERGED_RANGE = re.compile(rb'<(?:\w+:)?mergeCell\s+ref="([A-Z]+\d+:[A-Z]+\d+)"')
_WORKBOOK_ERRORS = (zipfile.BadZipFile, OSError, KeyError, ValueError, SyntaxError)


@dataclass
class Sheet:
    """One way to parse a file into rows.

    Attributes:
        rows: The non-empty rows, lazily.
        title: A worksheet's title. Sheets with equal titles are alternative parses of one text.
        delimiter: What separates the cells, in a text file.
        has_header: Whether the first row is known to be the header.
    """

    rows: Iterator[Row]
    title: str = ''
    delimiter: str | None = None
    has_header: bool = False


def read_sheets(path: Path, source: DataSource) -> list[Sheet]:
    """Return one sheet per delimiter or visible worksheet, or one for JSON records."""
    suffix = path.suffix.lower()
    if suffix == '.json':
        sheets = _convert_document(source.load_json(path))
    else:
        _check_size(path, path.stat().st_size)
        if suffix in ('.xlsx', '.xlsm'):
            sheets = _read_worksheets(path)
        elif suffix in ('.jsonl', '.ndjson'):
            sheets = _read_json_lines(path)
        else:
            text = read_text(path)
            sheets = [Sheet(_parse_csv(path, text, d), delimiter=d) for d in '\t,;|']
            sheets.append(Sheet(enumerate(map(_split_at_spaces, io.StringIO(text)), 1)))
    for sheet in sheets:
        sheet.rows = _trim_rows(path, sheet.rows)
    return sheets


def _check_size(path: Path, num_bytes: int) -> None:
    if num_bytes > MAX_TABLE_BYTES:
        raise InputError(f'{path}: past the limit of {MAX_TABLE_BYTES // 10**6} MB for a table')


def _trim_rows(path: Path, rows: Iterable[Row]) -> Iterator[Row]:
    for line_number, cells in rows:
        if line_number > MAX_TABLE_ROWS:
            raise InputError(f'{path}: past the limit of {MAX_TABLE_ROWS:,} rows')
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if len(cells) > 2 * MAX_CLASSES:
            raise InputError(
                f'{path}, line {line_number}: past the limit of {MAX_CLASSES:,} classes'
            )
        if cells:
            yield line_number, cells


def _parse_csv(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line_number = 1
    try:
        for cells in reader:
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f'{path}, line {line_number}: {error}. Is a quote not closed?') from error


def _split_at_spaces(line: str) -> list[str]:
    """Split a line such as ``my photo.jpg 3``. Words after the file name stay one cell."""
    match = _IMAGE_NAME_END.search(line)
    if not match:
        return line.split()
    name, rest = line[: match.end()].strip().strip('"'), line[match.end() :]
    return [name, rest] if any(map(str.isalpha, rest)) else [name, *rest.split()]


def _read_worksheets(path: Path) -> list[Sheet]:
    import openpyxl  # Slow to import.

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
            book = openpyxl.load_workbook(
                io.BytesIO(path.read_bytes()), read_only=True, data_only=True
            )
            # A read-only worksheet, which streams its rows, does not parse its merged ranges.
            return [
                Sheet(
                    _iterate_worksheet(
                        path, sheet, _MERGED_RANGE.findall(archive.read(sheet._worksheet_path))
                    ),
                    sheet.title,
                )
                for sheet in book.worksheets
                if sheet.sheet_state == 'visible'
            ]
    except _WORKBOOK_ERRORS as error:
        raise InputError(f'{path}: not an xlsx workbook: {error}') from error


def _iterate_worksheet(path: Path, sheet: Any, merged_ranges: list[bytes]) -> Iterator[Row]:
    """Yield the rows, with the value of a merged cell repeated in each row that it spans."""
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # Some programs state a wrong size, which would drop rows.
    try:
        ranges_by_row = defaultdict(list)
        for merged_range in merged_ranges:
            column, first_row, _, last_row = range_boundaries(merged_range.decode())
            ranges_by_row[first_row].append((column - 1, last_row))
        merged_cells: dict[int, tuple[int, str]] = {}
        for row_number, values in enumerate(sheet.values, 1):
            cells = ['' if value is None else str(value) for value in values]
            merged_cells = {c: cell for c, cell in merged_cells.items() if cell[0] >= row_number}
            for column, (_, text) in merged_cells.items():
                cells += [''] * (column + 1 - len(cells))
                cells[column] = text
            for column, last_row in ranges_by_row.get(row_number, ()):
                merged_cells[column] = last_row, cells[column] if column < len(cells) else ''
            yield row_number, cells
    except _WORKBOOK_ERRORS as error:
        raise InputError(f'{path}: the worksheet {sheet.title!r} is corrupt: {error}') from error


def _read_json_lines(path: Path) -> list[Sheet]:
    records = []
    for line_number, line in read_lines(path):
        try:
            records.append((line_number, dict(json.loads(line))))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f'{path}, line {line_number}: not a JSON object: {error}') from error
    return _convert_records(records)


def _convert_document(document: Any) -> list[Sheet]:
    """Convert a list of records, or a mapping from image names to tags or records."""
    if isinstance(document, dict) and any(map(has_image_suffix, document)):
        document = [
            {'file': name, **(value if isinstance(value, dict) else {'tags': value})}
            for name, value in document.items()
        ]
    if not isinstance(document, list) or is_task_list(document):
        return []
    is_table = all(isinstance(record, dict) for record in document)
    return _convert_records(list(enumerate(document, 1))) if is_table else []


def _convert_records(records: list[tuple[int, dict[str, Any]]]) -> list[Sheet]:
    def format_cell(value: Any) -> str:
        return '' if value is None else value if isinstance(value, str) else json.dumps(value)

    keys = list(dict.fromkeys(key for _, record in records for key in record))
    rows = ((n, [format_cell(record.get(key)) for key in keys]) for n, record in records)
    return [Sheet(itertools.chain([(0, list(map(str, keys)))], rows), has_header=True)]
