"""``wsod label``."""

import os
from pathlib import Path
from typing import Any

from ..datasets.formats import write_coco, write_voc, write_yolo
from ..errors import InputError
from ..structures.results import Results
from ..utils.files import PathLike
from ..visualization.report import write_report
from .detector_config import write_detector_config
from .inferencer import WSODInferencer
from .job_steps import (
    build_results,
    collect_model_warnings,
    collect_unknown_class_warnings,
    collect_unreadable_warnings,
    describe_items,
    describe_model,
    get_data_paths,
    get_data_source,
    load_dataset,
)
from .loading import resolve_device
from .manifest import Manifest, compute_json_digest
from .output_directory import OutputDirectory, open_output_directory
from .recorded_jobs import record_arguments
from .runner import ProgressCallback
from .summary import Summary
from .training import add_label_scores, plan_training, train_or_reuse
from .training_config import resolve_proposal_file, split_proposal_option


def label(
    data: PathLike,
    out: PathLike,
    config: PathLike | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    cfg_options: dict[str, Any] | None = None,
    overwrite: bool = False,
    *,
    boxes: PathLike | None = None,
    model: PathLike | None = None,
    device: str | None = None,
    warm_start: bool = False,
    on_progress: ProgressCallback | None = None,
    **format_options: str | None,
) -> Summary:
    """Give each image boxes for its tags, and write the exports and the report to ``out``.

    Args:
        model: A run directory, a checkpoint or a shipped model's name. Without it, a model is
            trained on ``data`` first. With it, ``config`` replaces the checkpoint's description.
        warm_start: Continue the instance head that ``out`` holds, for a quarter of its epochs.
            Without one, or if the model's config or classes differ, it starts from scratch.
        on_progress: Called with the name of a stage and its completed fraction.

    The other arguments are those of ``train``.
    """
    on_progress = on_progress or (lambda stage, fraction: None)
    on_progress('Preparing', 0)
    device = device and resolve_device(device)
    source = get_data_source(data, split=split, images=images, boxes=boxes, **format_options)
    proposal_option, other_options = split_proposal_option(cfg_options or {})
    if model is None:
        plan = plan_training(source, config, cfg_options, Path(out, 'run') if warm_start else None)
        classes, proposal_file = plan.classes, plan.proposal_file
        items, warnings = plan.items, plan.warnings
        digest, input_paths = plan.digest, plan.input_paths
    else:
        if other_options:
            raise InputError(
                f'--model trains nothing, so --cfg-options cannot set {", ".join(other_options)}.'
            )
        inferencer = WSODInferencer(model, config, device, fast=False)
        proposal_source = resolve_proposal_file(proposal_option, source['data_root'])
        dataset = load_dataset({**source, **proposal_source}, inferencer.classes)
        classes, proposal_file = dataset.metainfo['classes'], dataset.proposal_file
        items = dataset.items()
        warnings = collect_unknown_class_warnings(dataset)
        warnings += collect_unreadable_warnings(dataset.broken_images)
        digest = compute_json_digest([describe_model(inferencer, config), describe_items(items)])
        input_paths = [path for path in (inferencer.model.checkpoint, config, boxes) if path]

    if proposal_option:
        other_options['proposal_file'] = proposal_file
    manifest = Manifest(
        'label',
        job=digest,
        data=compute_json_digest([classes, [os.path.abspath(item['img_path']) for item in items]]),
        arguments=record_arguments(source, None if model else config, other_options),
    )
    data_paths = get_data_paths(source, items)
    with open_output_directory(out, manifest, overwrite, data_paths, input_paths) as output:
        if model is None:
            inferencer = train_or_reuse(plan, output, 'run', device, on_progress)
        on_progress('Labeling', 0)
        warnings += collect_model_warnings(inferencer)
        results = build_results(inferencer.label(items), inferencer.classes, warnings)
        on_progress('Exporting', 0)
        written = _write_outputs(results, output)
    on_progress('Exporting', 1)
    if model is None:
        written['Model'] = Path(out, 'run')
    summary = Summary(written, notes=[*warnings, *output.warnings])
    add_label_scores(summary, results.images, items, 'images' if model else 'training images')
    return summary


def _write_outputs(results: Results, output: OutputDirectory) -> dict[str, Path]:
    staging_path = output.staging_path
    staged_paths = {
        'Page to look at': write_report(results, staging_path, final_directory=output.path),
        'COCO JSON': write_coco(results, staging_path),
        'VOC XML': write_voc(results, staging_path),
        'YOLO': write_yolo(results, staging_path),
        'mmdet config': write_detector_config(staging_path, output.path, results.classes),
    }
    return {name: output.get_final_path(path) for name, path in staged_paths.items()}
