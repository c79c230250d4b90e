"""``wsod eval``."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..evaluation.precision_recall import compute_tag_curves
from ..evaluation.scoring import score_bboxes
from ..evaluation.tables import compute_class_means, format_class_table
from ..structures.results import ImageResult
from ..utils.files import PathLike, write_file
from ..utils.parallel import image_map
from ..visualization.plots import write_precision_recall_plot
from .inferencer import WSODInferencer
from .job_steps import (
    collect_model_warnings,
    collect_unknown_class_warnings,
    collect_unreadable_warnings,
    describe_items,
    describe_model,
    get_data_paths,
    get_data_source,
    load_dataset,
)
from .manifest import Manifest, compute_json_digest
from .output_directory import open_output_directory
from .summary import Summary


def evaluate(
    run: PathLike,
    data: PathLike,
    out: PathLike | None = None,
    *,
    split: str | None = None,
    images: PathLike | None = None,
    config: PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
    fast: bool | None = None,
    **format_options: str | None,
) -> Summary:
    """Score a model against the boxes and the tags of ``data``.

    The model is given no tags. Classes are matched by name.

    Args:
        run: A run directory, a checkpoint or a shipped model's name.
        data: The tagged or boxed images.
        out: The directory for ``metrics.json`` and the plot. The default is ``eval_<digest>`` in
            the working directory, where the digest identifies the model and the data.

    The other arguments are those of ``train`` and ``detect``.
    """
    inferencer = WSODInferencer(run, config, device, fast=fast)
    source = get_data_source(data, split=split, images=images, **format_options)
    dataset = load_dataset(source, inferencer.classes)
    items = dataset.items()
    if not any(item['tags'] for item in items):
        raise InputError(f'No image of {data} is tagged with a class of the model {run}.')
    instances = [item['instances'] for item in items]
    digest = compute_json_digest(
        [describe_model(inferencer, config), describe_items(items), instances]
    )
    out = Path(out or f'eval_{digest[:8]}')
    manifest = Manifest('eval', job=digest, data=digest)
    with open_output_directory(out, manifest, overwrite, get_data_paths(source, items)) as output:
        summary = _score_model(inferencer, items, output.staging_path)
    summary.written = {name: output.get_final_path(p) for name, p in summary.written.items()}
    summary.notes = [
        *collect_unknown_class_warnings(dataset),
        *collect_unreadable_warnings(dataset.broken_images),
        *collect_model_warnings(inferencer),
        *output.warnings,
    ]
    return summary


def _score_model(
    inferencer: WSODInferencer, items: Sequence[dict[str, Any]], output_directory: Path
) -> Summary:
    classes = inferencer.classes
    results = image_map(
        lambda item: replace(inferencer.detect(item['img_path']), heatmaps={}), items, 'Detecting'
    )
    scores, table, curves = {}, {}, {}
    if bbox_scores := score_bboxes(results, items, inferencer.score_thresholds):
        scores, table, curves['boxes'] = bbox_scores.means, bbox_scores.table, bbox_scores.curves
        voc07_aps = [curve.compute_ap('11points') for curve in bbox_scores.curves.values()]
        scores['11-point mAP'] = float(np.mean(voc07_aps))
    curves['tags'] = compute_tag_curves(
        np.stack([_get_tag_scores(result, len(classes)) for result in results]),
        [item['tags'] for item in items],
        [item['ignored_tags'] for item in items],
    )
    table['tag AP'] = {label: curve.compute_ap() for label, curve in curves['tags'].items()}
    means = compute_class_means(table)
    scores['tag AP'] = means['tag AP']

    per_class = {
        name: {column: values[label] for column, values in table.items() if label in values}
        for label, name in enumerate(classes)
    }
    metrics = {
        'num_images': len(items),
        'scores': {**scores, **{name: mean for name, mean in means.items() if name != 'AP'}},
        'classes': {name: values for name, values in per_class.items() if values},
    }
    write_file(metrics_path := output_directory / 'metrics.json', json.dumps(metrics, indent=1))
    plot_path = output_directory / 'precision_recall.png'
    write_precision_recall_plot(plot_path, curves, classes)
    return Summary(
        {'Metrics': metrics_path, 'Plot': plot_path},
        scores,
        scores_heading=f'On {len(items)} images',
        table=format_class_table(table, classes),
    )


def _get_tag_scores(result: ImageResult, num_classes: int) -> np.ndarray:
    """Return the image-level scores, or each class's top box score if the model predicts none."""
    if result.tag_scores is not None:
        return result.tag_scores
    scores = np.zeros(num_classes)
    np.maximum.at(scores, result.labels, result.scores)
    return scores
