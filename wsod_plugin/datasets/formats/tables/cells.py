"""Parsing the value of a cell: a yes/no flag, a count, or a list of tags."""

import functools
import json
import re
from collections.abc import Collection
from typing import Any

from ..label_studio import get_value_tags, parse_region
from ..records import Box, get_match_key, is_background_name, parse_number, parse_xywh
from . import headings

TRUE_VALUES = {'1', 'true', 't', 'yes', 'y', 'x', '✓', '✔', 'present', 'positive'}
FALSE_VALUES = {'0', '-1', 'false', 'f', 'no', 'n', '-', '', 'absent', 'negative'}
FLAG_VALUES = TRUE_VALUES | FALSE_VALUES
DEFAULT_SEPARATORS = (',', ';', '|', '\n')
_LIST_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")


@functools.lru_cache(maxsize=4096)
def normalize_value(cell: str) -> str:
    """Return one spelling for a cell, whichever number format its sheet has."""
    try:
        return f'{parse_number(get_match_key(cell)):.15g}'
    except ValueError:
        return get_match_key(cell)


def is_number(value: str) -> bool:
    """Return whether a result of ``normalize_value`` is a number."""
    return bool(re.fullmatch(r'-?\d+(\.\d+)?(e[-+]\d+)?', value))


def parse_flag(cell: str, heading: str) -> bool:
    """Parse a yes/no value or a count. Raises ``ValueError`` for anything else."""
    value = normalize_value(cell)
    if value not in FLAG_VALUES and not value.isdecimal():
        raise ValueError(f'{cell!r} under {heading!r} is neither yes nor no')
    return value not in FALSE_VALUES


def is_structured(cell: str) -> bool:
    """Return whether a cell holds a list or an object, as JSON or as Python prints it."""
    return cell[:1] + cell[-1:] in ('[]', '{}') or cell.startswith(("('", '("'))


def parse_tags(cell: str, separators: Collection[str]) -> list[str | Box]:
    """Return the tags of a cell. A tag that comes with a region is returned as a box."""
    if not is_structured(cell):
        parts = re.split('|'.join(map(re.escape, separators)), cell) if separators else [cell]
        return [_format_tag(part) for part in parts if get_match_key(part)]
    try:
        value = json.loads(cell)
    except (ValueError, RecursionError):
        if re.search(r"""['"]\s*:""", cell):
            raise ValueError(f'{cell[:60]!r} is not valid JSON') from None
        value = [''.join(groups) for groups in _LIST_ITEM.findall(cell[1:-1])]
    return _parse_value(value)


def _format_tag(value: Any) -> str:
    """Return a tag's text. pandas writes the class id 3 as 3.0 in a column with empty cells."""
    return re.sub(r'^(\d+)\.0+$', r'\1', str(value).strip())


def _parse_value(value: Any) -> list[str | Box]:
    if isinstance(value, list):
        return [item for element in value for item in _parse_value(element)]
    if not isinstance(value, dict):
        return [] if value is None or value == '' else [_format_tag(value)]
    if tags := get_value_tags(value) if 'bbox' not in value else []:
        corners = parse_region(value)
        return [Box(tag, corners, is_normalized=True) if corners else tag for tag in tags]
    keys = [key for key in value if headings.TAGS.fullmatch(headings.get_heading_key(key))]
    if keys := sorted(keys, key=lambda key: key.lower().endswith('id')) or [*{'name'} & {*value}]:
        items, bboxes = _parse_value(value[keys[0]]), value.get('bbox')
        if not bboxes:
            return items
        # Hugging Face's convention for metadata.jsonl is COCO's x, y, width, height.
        bboxes = bboxes if isinstance(bboxes[0], list) else [bboxes]
        return [Box(str(tag), parse_xywh(bbox)) for tag, bbox in zip(items, bboxes, strict=True)]
    return [key for key, flag in value.items() if flag is not None and parse_flag(str(flag), key)]


def infer_separators(cells: Collection[str], is_list_column: bool) -> tuple[str, ...] | None:
    """Return the separators of a column with one row per image, or None if spaces are ambiguous.

    Args:
        cells: The column's distinct cells.
        is_list_column: Whether its heading is plural or missing.
    """
    texts = {cell for cell in cells if not (is_structured(cell) or is_background_name(cell))}
    if any(separator in text for text in texts for separator in DEFAULT_SEPARATORS):
        return DEFAULT_SEPARATORS
    keys = set(map(get_match_key, texts))
    for separator in '/+& ':
        parts = {p.strip() for key in keys if separator in key for p in key.split(separator)}
        # Each part is also a whole cell, or all are class ids.
        if parts and (parts <= keys or (separator == ' ' and all(map(str.isdecimal, parts)))):
            return (separator,)
    word_sets = {frozenset(key.split()) for key in keys}
    has_nested_cells = len(word_sets) < len(keys) or any(
        words - {word} in word_sets or frozenset([word]) in word_sets
        for words in word_sets
        if len(words) > 1
        for word in words
    )
    has_many_combinations = len(keys) > len(frozenset().union(*word_sets))
    phrases = [key.split() for key in keys if ' ' in key]
    # In names of several words, a word seldom both starts one and ends another, or has a "_".
    has_list_words = not {words[0] for words in phrases}.isdisjoint(w[-1] for w in phrases) or any(
        '_' in word for words in phrases for word in words
    )
    if (has_nested_cells or has_list_words) and (is_list_column or has_many_combinations):
        return None
    return DEFAULT_SEPARATORS
