"""Tables of per-class rates."""

from collections.abc import Sequence
from statistics import fmean

from terminaltables import AsciiTable

# For each column name, the value of each class that it is defined for.
ClassTable = dict[str, dict[int, float]]


def compute_class_means(table: ClassTable) -> dict[str, float]:
    """Return each column's mean over its classes, or 0 for an empty column."""
    return {name: fmean(column.values()) if column else 0.0 for name, column in table.items()}


def format_class_table(table: ClassTable, classes: Sequence[str]) -> str:
    """Return the table as text in percent, with a row per class and a row of means."""
    rows = [
        [classes[label], *(_format_percent(column.get(label)) for column in table.values())]
        for label in sorted(set().union(*table.values()))
    ]
    footer = ['mean', *map(_format_percent, compute_class_means(table).values())]
    ascii_table = AsciiTable([['class', *table], *rows, footer])
    ascii_table.inner_footing_row_border = True
    ascii_table.justify_columns = dict.fromkeys(range(1, len(table) + 1), 'right')
    return ascii_table.table


def _format_percent(value: float | None) -> str:
    return '' if value is None else f'{100 * value:.1f}'
