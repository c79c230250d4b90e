"""Choosing the columns of a table that hold its tags."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ....errors import InputError
from ..records import get_match_key
from ..splits import get_split_kind
from . import headings
from .cells import FALSE_VALUES, FLAG_VALUES, is_number, normalize_value
from .layout import Table, get_cell

_BOX_CELL = re.compile(r'([\d.]+,){4,}\d+')  # x1,y1,x2,y2,id in a list with spaces between cells.
_MAX_INVALID_FLAG_VALUES = 3  # A column with more is text, not flags with typing errors.
_MIN_DECISIVE_FLAG_COLUMNS = 4  # This many yes/no columns are the classes, whatever is beside them.


@dataclass
class TagColumns:
    """The roles of a table's columns. It holds no tags if ``lists`` and ``flags`` are empty.

    Attributes:
        lists: Columns whose cells are tags.
        flags: Columns whose heading is a tag, and whose cells are yes, no or a count.
        presence: The column that says whether a row's tag applies.
        is_explicit: Whether a heading or the user declared the tags.
    """

    lists: list[int] = field(default_factory=list)
    flags: list[int] = field(default_factory=list)
    presence: int | None = None
    is_explicit: bool = True


class ColumnSelector:
    """Classifies the columns of ``table`` by their headings and values."""

    def __init__(self, table: Table) -> None:
        self.table = table
        width = max([len(table.header), *(len(cells) for _, cells in table.rows)])
        self.columns = [column for column in range(width) if column != table.image_column]
        self.keys = {c: headings.get_heading_key(table.get_heading(c)) for c in self.columns}
        self.values: dict[int, Counter[str]] = {column: Counter() for column in range(width)}
        for _, cells in table.rows:
            for column, cell in enumerate(cells):
                if cell and column != table.image_column:
                    self.values[column][normalize_value(cell)] += 1

    def find_columns(self, pattern: re.Pattern[str]) -> list[int]:
        """Return the columns whose heading matches ``pattern``."""
        return [column for column in self.columns if pattern.fullmatch(self.keys[column])]

    def find_split_column(self) -> int | None:
        """Return the column that assigns each row to a split."""
        columns = self.find_columns(headings.SPLIT) or self.columns
        return next((column for column in columns if self._has_split_values(column)), None)

    def select(self, tag_column: str | None) -> TagColumns:
        """Return the roles. Raises ``InputError`` if several columns could hold the tags."""
        if tag_column:
            selection = self._select_named(tag_column)
        elif not self.table.header:
            selection = self._select_without_header()
        else:
            selection = self._select_by_heading() or self._select_by_values()
        if selection.lists and self.table.header:
            if len(self.table.header) - 1 in selection.lists:
                # An unquoted list of tags continues past the last heading.
                selection.lists += [c for c in self.columns if c >= len(self.table.header)]
            selection.presence = self._find_presence_column(selection.lists, bool(tag_column))
        return selection

    def _has_split_values(self, column: int) -> bool:
        values = self.values[column]
        if headings.SPLIT.fullmatch(self.keys[column]):
            return bool(values) and not values.keys() <= FLAG_VALUES
        kinds = set(map(get_split_kind, itertools.islice(values, 10)))
        return len(kinds) > 1 and None not in kinds

    def _is_numeric(self, column: int) -> bool:
        return bool(self.values[column]) and all(map(is_number, self.values[column]))

    def _is_flag(self, column: int) -> bool:
        values = self.values[column]
        invalid_values = values.keys() - FLAG_VALUES
        return (
            bool(values)
            and len(invalid_values) <= _MAX_INVALID_FLAG_VALUES
            and not any(map(is_number, invalid_values))
            and 2 * sum(values[value] for value in invalid_values) <= values.total()
        )

    def _is_count(self, column: int) -> bool:
        values = self.values[column]
        has_zero = '0' in values or values.total() < len(self.table.rows)
        return bool(values) and has_zero and all(map(str.isdecimal, values))

    def _build_error(self, columns: Sequence[int], cause: str = '') -> InputError:
        cause = cause or 'cannot tell which column holds the tags'
        return InputError(
            f'{self.table.path}: {cause}. Candidates: {self.table.format_columns(columns)}'
            '. Name one with --tag-column, or several with commas between them'
        )

    def _select_named(self, tag_column: str) -> TagColumns:
        names = {str(column + 1): column for column in self.columns}
        names.update({get_match_key(self.table.get_heading(c)): c for c in self.columns})
        key = get_match_key(str(tag_column))
        keys = [key] if key in names else [part.strip() for part in key.split(',')]
        if missing_keys := [key for key in keys if key not in names]:
            raise self._build_error(self.columns, f'there is no column {missing_keys[0]!r}')
        columns = [names[key] for key in keys]
        if len(columns) > 1:
            are_flags = all(
                self._is_flag(c) or self._is_numeric(c) for c in columns if self.values[c]
            )
        else:
            are_flags = self._is_flag(columns[0]) and not headings.TAGS.fullmatch(
                self.keys[columns[0]]
            )
        return TagColumns(flags=columns) if are_flags and self.table.header else TagColumns(columns)

    def _select_by_heading(self) -> TagColumns | None:
        columns = self.find_columns(headings.TAGS) or self.find_columns(headings.QUALIFIED_TAGS)
        if len(columns) > 1:
            columns = [column for column in columns if self.values[column]] or columns[:1]
        is_lone_heading = len(columns) == 1 and not re.search(r'\d', self.keys[columns[0]])
        if is_lone_heading and self._is_flag(columns[0]):
            # "tag" or "No Finding" may be one class among others that have yes/no columns.
            is_lone_heading = self.keys[columns[0]] in ('label', 'labels', 'class', 'category') or (
                sum(map(self._is_flag, self.columns)) == 1
            )
        if not is_lone_heading and all(map(self._is_flag, columns)):
            return None  # Such as class_0 and class_1.
        if len(columns) > 1 and all(map(self._is_numeric, columns)):
            raise self._build_error(columns, 'the numbers could be class ids or counts')
        # Beside class names, class ids are the same tags again.
        columns = [column for column in columns if not self._is_numeric(column)] or columns
        columns = [c for c in columns if self.keys[c] == 'tags'] or columns
        if len({self.keys[column].rstrip('0123456789 ') for column in columns}) > 1:
            raise self._build_error(columns)
        return TagColumns(columns)

    def _select_by_values(self) -> TagColumns:
        excluded_columns = {*self.find_columns(headings.BOOKKEEPING), self.find_split_column()}
        excluded_columns.update(
            column
            for pattern in (headings.METADATA, headings.IMAGE, headings.SPLIT)
            for column in self.find_columns(pattern)
            if not (
                self._is_flag(column) or (self._is_count(column) and '0' in self.values[column])
            )
            and self.keys[column] != 'name'
        )
        columns = [c for c in self.columns if self.values[c] and c not in excluded_columns]
        if {'test', 'val', 'valid'} & {self.keys[c] for c in self.columns if self._is_flag(c)}:
            columns = [column for column in columns if self.keys[column] != 'train']
        flags = [column for column in columns if self._is_flag(column)]
        counts = [column for column in columns if column not in flags and self._is_count(column)]
        others = [column for column in columns if column not in flags and column not in counts]
        presence_columns = self._list_presence_columns()
        tag_columns = [column for column in columns if column not in presence_columns]
        if len(tag_columns) == 1 and tag_columns[0] in others:
            values = self.values[tag_columns[0]]
            if not self._is_numeric(tag_columns[0]) or all(map(str.isdecimal, values)):
                return TagColumns(tag_columns, is_explicit=False)
        if counts and (others or len(columns) == 1):
            raise self._build_error(columns, 'the numbers could be class ids or counts')
        is_decisive = len(flags) >= _MIN_DECISIVE_FLAG_COLUMNS or (
            len(flags) > 1 and all(max(self.values[c].values()) == 1 for c in others)
        )
        if others and not is_decisive:
            raise self._build_error(columns)
        return TagColumns(flags=sorted(flags + counts), is_explicit=len(flags + counts) > 1)

    def _select_without_header(self) -> TagColumns:
        split_column = self.find_split_column()
        columns = [c for c in self.columns if self.values[c] and c != split_column]
        numeric_columns = list(filter(self._is_numeric, columns))
        flags = [column for column in columns if self.values[column].keys() <= FLAG_VALUES]
        if len(columns) == 1 and all(map(str.isdecimal, self.values[columns[0]])):
            return TagColumns(columns, is_explicit=False)
        if flags and flags == columns:
            raise InputError(
                f'{self.table.path}: the yes/no columns need a first line with their class names'
            )
        is_ragged = len({len(cells) for _, cells in self.table.rows if len(cells) > 1}) > 1
        if numeric_columns == columns and is_ragged:  # Lists of class ids.
            return TagColumns(columns, is_explicit=False)
        lists = [c for c in columns if c not in numeric_columns and c not in flags]
        has_shared_values = len(set().union(*(self.values[c] for c in lists))) < sum(
            len(self.values[column]) for column in lists
        )
        has_boxes = len(numeric_columns) >= 4
        values = (value for column in lists for value in self.values[column])
        if columns and (
            all(map(_BOX_CELL.fullmatch, values))
            or (flags and not has_boxes)
            or (len(lists) > 1 and not (is_ragged or has_shared_values))
        ):
            raise self._build_error(columns)
        return TagColumns(lists, is_explicit=False)

    def _list_presence_columns(self) -> list[int]:
        columns = self.find_columns(headings.PRESENCE) + self.find_columns(headings.ABSENCE)
        columns += [
            column
            for column in self.find_columns(headings.CONFIDENCE)
            if any(value in FLAG_VALUES or is_number(value) for value in self.values[column])
        ]
        columns += [
            column
            for column in self.find_columns(headings.WEAK_PRESENCE)
            if self._is_flag(column) and self._varies(column)
        ]
        columns += [c for c in self.columns if {'present', 'absent'} & self.values[c].keys()]
        return [column for column in dict.fromkeys(columns) if self.values[column]]

    def _find_presence_column(self, lists: Sequence[int], is_named: bool) -> int | None:
        if columns := [c for c in self._list_presence_columns() if c not in lists]:
            return columns[0]
        excluded_columns = {*lists, *self.find_columns(headings.BOOKKEEPING)}
        excluded_columns -= set(self.find_columns(re.compile('(is )?(verified|valid)')))
        excluded_columns.update(self.find_columns(headings.TAGS))
        for column in () if is_named else self.columns:
            if column not in excluded_columns and self._is_flag(column) and self._varies(column):
                raise InputError(
                    f'{self.table.path}: the yes/no column {self.table.format_columns([column])} '
                    'differs between the rows of one image. If it says whether the tag applies, '
                    'head it "present". To ignore it, pass --tag-column '
                    f'{self.table.format_columns(lists[:1])}'
                )
        return None

    def _varies(self, column: int) -> bool:
        """Return whether a yes/no column has both values within one image."""
        flags_by_image = defaultdict(set)
        for row in self.table.rows:
            is_false = normalize_value(get_cell(row, column)) in FALSE_VALUES
            flags_by_image[get_cell(row, self.table.image_column)].add(is_false)
        return any(len(flags) > 1 for flags in flags_by_image.values())
