"""The return value of every job. This module imports without torch."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Summary:
    """What a job wrote and measured.

    Attributes:
        written: The output paths, by description.
        scores: Metrics as fractions. Empty if the data has nothing to score against.
        notes: Warnings.
        scores_heading: What the scores were measured on.
        table: The per-class scores, as text.
    """

    written: dict[str, Path]
    scores: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    scores_heading: str = ''
    table: str = ''

    def format_text(self) -> str:
        """Return the text that the command prints."""
        lines = [*filter(None, [self.table]), *self.notes]
        if self.scores:
            scores = ', '.join(f'{name} {100 * value:.1f}' for name, value in self.scores.items())
            lines.append(f'{self.scores_heading}: {scores}')
        lines += [f'{name + ":":<17}{path}' for name, path in self.written.items()]
        return '\n'.join(lines)
