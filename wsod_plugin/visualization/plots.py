"""Precision-recall plots."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from ..evaluation.precision_recall import PrecisionRecallCurve
from ..utils.files import write_file

MAX_PLOTTED_CLASSES = 100
_PANEL_INCHES = 3
_MAX_TITLE_LENGTH = 26
# matplotlib's own font has no CJK glyphs. Any of these fonts, if installed, supplies them.
_FALLBACK_FONTS = ('Noto Sans CJK JP', 'Microsoft YaHei', 'Malgun Gothic', 'Arial Unicode MS')


def write_precision_recall_plot(
    path: Path, curves: Mapping[str, Mapping[int, PrecisionRecallCurve]], classes: Sequence[str]
) -> Path:
    """Write a PNG with a panel for each of the ``MAX_PLOTTED_CLASSES`` most frequent classes.

    Args:
        path: The output file.
        curves: For each series name, such as 'boxes', the curve of each class.
        classes: The class names.
    """
    counts = {k: curve.num_positives for series in curves.values() for k, curve in series.items()}
    labels = sorted(sorted(counts, key=lambda label: -counts[label])[:MAX_PLOTTED_CLASSES])
    num_columns = len(labels) if len(labels) <= 4 else math.ceil(math.sqrt(len(labels)))
    num_rows = math.ceil(len(labels) / num_columns)
    width, height = _PANEL_INCHES * num_columns, _PANEL_INCHES * num_rows
    figure = Figure((width, height))
    fonts = ['sans-serif', *sorted(set(_FALLBACK_FONTS).intersection(get_font_names()))]
    for index, label in enumerate(labels):
        row, column = divmod(index, num_columns)
        # Fixed margins: matplotlib's layout engines take seconds for this many panels.
        left, bottom = (column + 0.2) / num_columns, (num_rows - row - 0.83) / num_rows
        axes = figure.add_axes((left, bottom, 0.74 / num_columns, 0.71 / num_rows))
        for color_index, (name, series) in enumerate(curves.items()):
            if curve := series.get(label):
                envelope = np.maximum.accumulate(np.append(curve.precisions, 0)[::-1])[::-1]
                recalls = np.concatenate([[0], curve.recalls])
                axes.step(
                    recalls,
                    envelope,
                    where='post',
                    color=f'C{color_index}',
                    label=f'{name}: AP {100 * curve.compute_ap():.1f}',
                )
        axes.set(xlim=(0, 1.02), ylim=(0, 1.04), xlabel='recall', ylabel='precision')
        axes.set_title(classes[label][:_MAX_TITLE_LENGTH], fontfamily=fonts, parse_math=False)
        axes.legend(loc='lower left', fontsize='small')
    content = io.BytesIO()
    figure.savefig(content, format='png', dpi=100)
    write_file(path, content.getvalue())
    return path
