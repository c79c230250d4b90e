"""The description of a data set that ``wsod inspect``, ``label`` and ``train`` print."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import format_error_list


@dataclass
class DataSummary:
    """What training would use, and what it would leave out.

    Attributes:
        format: One of ``FORMAT_NAMES``.
        source: The file or directory that was read.
        classes: The class names.
        tags: The class names of each usable image, by absolute path.
        details: Which parts of ``source`` were used, by heading.
        notes: What was left out or reinterpreted.
        broken_images: An error message for each image that cannot be decoded.
        cooccurring_classes: The classes that the tags cannot separate.
        omitted_classes: The data's classes that are not among ``classes``, which a config set.
    """

    format: str
    source: Path
    classes: list[str]
    tags: dict[str, list[str]]
    details: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    broken_images: list[str] = field(default_factory=list)
    cooccurring_classes: list[str] = field(default_factory=list)
    omitted_classes: list[str] = field(default_factory=list)

    def list_warnings(self) -> list[str]:
        """Return the messages about broken images and co-occurring classes."""
        warnings = []
        if self.broken_images:
            warnings.append(format_error_list('Broken images, left out', self.broken_images))
        if self.cooccurring_classes:
            warnings.append(
                'Tags cannot tell these classes apart, since they nearly always come together: '
                f'{", ".join(self.cooccurring_classes)}. Add images that show one without the '
                'other, or pass --boxes.'
            )
        return warnings

    def format_text(self) -> str:
        """Return the summary for a terminal."""
        fields = {
            'Format': self.format,
            'Source': str(self.source),
            **self.details,
            'Images': f'{len(self.tags):,}',
            'Classes': f'{len(self.classes):,}',
        }
        width = max(map(len, fields)) + 2
        lines = [f'{heading + ":":<{width}}{text}' for heading, text in fields.items()]
        counts = Counter(tag for tags in self.tags.values() for tag in tags)
        rows = [(name, counts[name]) for name in self.classes]
        if untagged_count := sum(not tags for tags in self.tags.values()):
            rows.append(('(no tag)', untagged_count))
        width = max((len(name) for name, _ in rows), default=0)
        lines += [f'  {name:<{width}} {count:>7,}' for name, count in rows]
        text = '\n'.join([*lines, *self.notes, *self.list_warnings()])
        # File names and tags may hold control characters or undecodable bytes.
        return ''.join(c if c.isprintable() or c == '\n' else ascii(c)[1:-1] for c in text)

    def format_json(self) -> str:
        """Return the format, the classes, and each image's path and tags, as JSON."""
        images = [{'path': path, 'tags': tags} for path, tags in self.tags.items()]
        return json.dumps({'format': self.format, 'classes': self.classes, 'images': images})
