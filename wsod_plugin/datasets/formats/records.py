"""The records that every reader returns: images with their tags and boxes."""

import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...errors import InputError, format_error_list
from ...utils.limits import MAX_CLASSES

_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, '\0\u200b\ufeff'))
_BACKGROUND_NAME = re.compile(
    r'nothing|none|backgrounds?|negatives?|empty|blank|n/?a|nan|null|'
    r'no ?(finding|object|animal|tag|label|class|defect|detection)s?'
)
_UNLABELED_NAME = re.compile(r'un(labell?ed|tagged|sorted|annotated)')
_MAX_LISTED_NAMES = 5
# What indexing and converting a parsed JSON or YAML document raises if its structure is wrong.
STRUCTURE_ERRORS = (LookupError, TypeError, ValueError, AttributeError)


@dataclass(frozen=True, slots=True)
class Box:
    """One object.

    Attributes:
        tag: Its class name.
        corners: ``x1, y1, x2, y2`` of its edges, 0-based.
        is_normalized: Whether ``corners`` are ratios of the upright image's sides, not pixels.
        is_difficult: VOC's flag. The object gives no tag, and evaluation ignores it.
        is_crowd: COCO's flag. The object gives a tag, and evaluation ignores it.
    """

    tag: str
    corners: tuple[float, ...]
    is_normalized: bool = False
    is_difficult: bool = False
    is_crowd: bool = False


@dataclass(slots=True)
class TaggedImage:
    """One image.

    Attributes:
        path: Its file.
        name: The file's name in the data set.
        tags: Its class names.
        boxes: Its objects, if the format has any.
        id: Its identifier in the data set.
        stated_size: The height and width that the annotation gives.
        ignored_tags: The classes of which it has only difficult objects.
    """

    path: Path
    name: str
    tags: list[str]
    boxes: list[Box] = field(default_factory=list)
    id: int | str | None = None
    stated_size: tuple[float, float] | None = None
    ignored_tags: list[str] = field(default_factory=list)

    def add_box(self, box: Box) -> None:
        """Add ``box`` and its tag."""
        self.boxes.append(box)
        (self.ignored_tags if box.is_difficult else self.tags).append(box.tag)


@dataclass
class TaggedImages:
    """A data set as a reader returns it.

    Attributes:
        format: One of ``FORMAT_NAMES``.
        source: The file or directory that was read.
        root: The directory in which image names were resolved.
        images: One record per image file.
        classes: The class names.
        details: Which parts of ``source`` were used, by summary heading.
        notes: What was left out or reinterpreted.
        is_annotated: False for a test split whose annotations are withheld.
    """

    format: str
    source: Path
    root: Path
    images: list[TaggedImage] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    details: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_annotated: bool = True


def normalize_text(text: str) -> str:
    """Return ``text`` in Unicode NFC, with single spaces and none at its ends."""
    return ' '.join(unicodedata.normalize('NFC', text).translate(_INVISIBLE_CHARACTERS).split())


@functools.lru_cache(maxsize=16384)
def get_match_key(text: str) -> str:
    """Return a key that ignores case, spacing, Unicode form and a final period."""
    key = unicodedata.normalize('NFKC', normalize_text(text)).casefold()
    return key.rstrip('.') or key


def split_words(text: str) -> list[str]:
    """Return the lower-case words and numbers of an identifier such as ``ImageID`` or ``val_2``."""
    spaced_text = re.sub(r'(?<=[a-z])(?=[A-Z])', ' ', text)
    return re.findall(r'[^\W\d_]+|\d+', get_match_key(spaced_text))


def is_background_name(tag: str) -> bool:
    """Return whether ``tag`` states that an image has no object, as ``No Finding`` does."""
    key = get_match_key(tag.replace('_', ' ').replace('-', ' ')).strip('()[]<>')
    return not key or bool(_BACKGROUND_NAME.fullmatch(key))


def parse_number(value: Any) -> float:
    """Parse a finite number with a decimal point or comma. Raises ``ValueError`` otherwise."""
    number = float(str(value).replace(',', '.'))
    if not math.isfinite(number):
        raise ValueError(f'{value} is not a finite number')
    return number


def parse_size(height: Any, width: Any) -> tuple[float, float] | None:
    """Return the height and width that an annotation states, or None if either is not positive."""
    try:
        size = parse_number(height), parse_number(width)
    except ValueError:
        return None
    return size if min(size) > 0 else None


def parse_xywh(values: Sequence[Any]) -> tuple[float, ...]:
    """Convert ``x, y, width, height`` to corners."""
    x, y, width, height = map(parse_number, values)
    return x, y, x + width, y + height


def get_enclosing_corners(coordinates: Sequence[float]) -> tuple[float, ...]:
    """Return the corners of the box around the points ``x0, y0, x1, y1, ...``."""
    xs, ys = coordinates[0::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def rotate_corners(
    corners: Sequence[float], degrees: float, center: Sequence[float]
) -> tuple[float, ...]:
    """Return the corners of the box around ``corners`` rotated clockwise about ``center``."""
    if not degrees:
        return tuple(corners)
    origin = complex(*center)
    rotation = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    points = [
        origin + (complex(x, y) - origin) * rotation for x in corners[0::2] for y in corners[1::2]
    ]
    return get_enclosing_corners([value for point in points for value in (point.real, point.imag)])


def format_error(error: Exception) -> str:
    """Return the message of one of ``STRUCTURE_ERRORS``."""
    return f'{error} is missing' if isinstance(error, KeyError) else str(error)


def format_note(heading: str, names: Sequence[object]) -> list[str]:
    """Return a one-line note with the count and the first of ``names``, or no note if empty."""
    listed_names = ', '.join(map(str, names[:_MAX_LISTED_NAMES]))
    ellipsis = ', ...' if len(names) > _MAX_LISTED_NAMES else ''
    return [f'{heading} ({len(names):,}): {listed_names}{ellipsis}'] if names else []


def merge_records(data: TaggedImages, errors: Sequence[str] = ()) -> TaggedImages:
    """Finish a read: raise all ``errors`` at once, or merge the records of each file in place.

    Each class gets one spelling. ``data.classes`` keeps its order, and other tags follow sorted.
    A tag that ``is_background_name`` is removed, unless it has a box.
    """
    if errors:
        raise InputError(format_error_list(f'{data.source}: errors in the data', errors))
    tag_counts = Counter(
        normalize_text(tag) for image in data.images for tag in image.tags + image.ignored_tags
    )
    sorted_tags = sorted(
        tag_counts, key=lambda tag: (get_match_key(tag), -tag_counts[tag], tag.swapcase())
    )
    spellings: dict[str, str] = {}
    for name in (*data.classes, *sorted_tags):
        spellings.setdefault(get_match_key(name), normalize_text(name))
    boxed_keys = {get_match_key(box.tag) for image in data.images for box in image.boxes}
    unboxed_keys = spellings.keys() - boxed_keys
    background_keys = set(filter(is_background_name, unboxed_keys))
    unlabeled_keys = set(filter(_UNLABELED_NAME.fullmatch, unboxed_keys))
    data.notes += format_note(
        'Names read as "no tag"', [t for t in sorted_tags if get_match_key(t) in background_keys]
    )
    for key in background_keys | unlabeled_keys:
        del spellings[key]
    if len(spellings) > MAX_CLASSES:
        raise InputError(f'{data.source}: {len(spellings):,} classes; the limit is {MAX_CLASSES:,}')

    images: dict[Path, TaggedImage] = {}
    for image in data.images:
        if image.tags and unlabeled_keys.issuperset(map(get_match_key, image.tags)):
            continue
        first_image = images.setdefault(image.path, image)
        if first_image is not image:
            first_image.tags += image.tags
            first_image.ignored_tags += image.ignored_tags
            first_image.boxes += image.boxes
    merged_paths = {
        path for path, count in Counter(i.path for i in data.images).items() if count > 1
    }
    for image in images.values():
        tags, ignored_tags = (
            {spellings[key] for key in map(get_match_key, names) if key in spellings}
            for names in (image.tags, image.ignored_tags)
        )
        image.tags, image.ignored_tags = sorted(tags), sorted(ignored_tags - tags)
        if image.path in merged_paths:
            image.boxes = list(dict.fromkeys(image.boxes))
    data.images, data.classes = list(images.values()), list(spellings.values())
    return data


def concatenate_records(parts: Sequence[TaggedImages], source: Path) -> TaggedImages:
    """Join the splits of one data set."""
    return merge_records(
        TaggedImages(
            parts[0].format,
            source,
            parts[0].root,
            [image for part in parts for image in part.images],
            [name for part in parts for name in part.classes],
            notes=[note for part in parts for note in part.notes],
            is_annotated=all(part.is_annotated for part in parts),
        )
    )
