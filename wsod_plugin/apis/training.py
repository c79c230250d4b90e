"""``wsod train``, and the training step of ``wsod label``."""

import gc
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config

from ..errors import InputError
from ..evaluation.scoring import score_bboxes
from ..models.detectors import WeakDetector
from ..structures.results import ImageResult
from ..utils.cache import compute_checksum
from ..utils.files import PathLike, write_file
from .config_text import format_config
from .inferencer import WSODInferencer
from .job_steps import (
    collect_model_warnings,
    collect_unreadable_warnings,
    describe_items,
    get_data_paths,
    get_data_source,
    load_dataset,
)
from .loading import get_default_config, read_config, resolve_device
from .manifest import Manifest, compute_json_digest
from .output_directory import OutputDirectory, open_output_directory
from .runner import ProgressCallback, run_training
from .summary import Summary
from .training_config import (
    check_dataloaders,
    replace_dataset_cfg,
    resolve_proposal_file,
    split_proposal_option,
)
from .warm_start import (
    INITIAL_WEIGHTS_NAME,
    find_initial_checkpoint,
    shorten_instance_stage,
    write_initial_checkpoint,
)


@dataclass
class TrainingPlan:
    """A validated training job.

    Attributes:
        classes: The data's class names.
        proposal_file: The absolute path of the proposals to use, if any.
        items: The data infos in test mode, so with any boxes to score against.
        config: The config, adapted to the data.
        digest: A digest of everything that the trained model depends on.
        input_paths: The files other than the data that the job reads.
        warnings: Messages for the summary.
        initial_checkpoint: The weights to start from, if the job continues an earlier run.
    """

    classes: tuple[str, ...]
    proposal_file: str | None
    items: Sequence[dict[str, Any]]
    config: Config
    digest: str
    input_paths: list[PathLike]
    warnings: list[str]
    initial_checkpoint: dict[str, Any] | None


def train(
    data: PathLike,
    out: PathLike,
    config: PathLike | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    cfg_options: dict[str, Any] | None = None,
    overwrite: bool = False,
    *,
    boxes: PathLike | None = None,
    device: str | None = None,
    **format_options: str | None,
) -> Summary:
    """Train a model on tagged images, and write the run directory ``out``.

    Args:
        data: The tagged images, in any format of ``docs/data.md``.
        out: The output directory.
        config: A config's name or file. Its data sets and class count are replaced.
        split: The split of ``data`` to read.
        images: The image directory, if it is not beside ``data``.
        cfg_options: Config overrides by dotted key.
        overwrite: Whether to replace the results of a different job.
        boxes: A file with the complete, trusted boxes of some images.
        device: A torch device name. The default is a GPU if there is one.
        **format_options: ``format``, ``image_column``, ``tag_column`` and ``tag_separator``.
    """
    device = device and resolve_device(device)
    source = get_data_source(data, split=split, images=images, boxes=boxes, **format_options)
    plan = plan_training(source, config, cfg_options)
    data_paths = get_data_paths(source, plan.items)
    manifest = Manifest('train', plan.digest, data=plan.digest)
    with open_output_directory(out, manifest, overwrite, data_paths, plan.input_paths) as output:
        inferencer = train_or_reuse(plan, output, '.', device)
    summary = Summary({'Model': Path(out)})
    summary.notes = [*plan.warnings, *collect_model_warnings(inferencer), *output.warnings]
    if any(item['instances'] and 'trusted_instances' not in item for item in plan.items):
        add_label_scores(summary, inferencer.label(plan.items), plan.items, 'training images')
    return summary


def plan_training(
    source: dict[str, Any],
    config_name: PathLike | None,
    cfg_options: dict[str, Any] | None,
    previous_run: Path | None = None,
) -> TrainingPlan:
    """Read and validate the config and the data that ``source`` describes. Writes no output.

    If the config can continue the instance head in ``previous_run``, it does, for fewer epochs.
    """
    config_name, warnings = (config_name, []) if config_name else get_default_config()
    config = read_config(config_name)
    check_dataloaders(config, config_name)
    proposal_option, cfg_options = split_proposal_option(cfg_options or {})
    source = {**source, **resolve_proposal_file(proposal_option, source['data_root'], config)}
    dataset = load_dataset(source)
    items = dataset.items()
    if not any(item['tags'] for item in items):
        raise InputError(f'No image of {source["data_root"]} has a tag, so nothing can be learned.')
    replace_dataset_cfg(config, source, dataset)
    try:
        config.merge_from_dict(cfg_options)
    except (TypeError, LookupError) as error:
        raise InputError(f'--cfg-options do not fit config {config_name}: {error}') from error
    classes = dataset.metainfo['classes']
    initial_checkpoint = (
        find_initial_checkpoint(previous_run, config, classes) if previous_run else None
    )
    dependencies: list[Any] = [describe_items(items)]
    if initial_checkpoint:
        shorten_instance_stage(config)
        dependencies.append(compute_checksum(initial_checkpoint['state_dict']))
    digest = compute_json_digest([config.to_dict(), *dependencies])
    paths = (config_name, config.get('load_from'), source.get('boxes'), source.get('proposal_file'))
    input_paths = [path for path in paths if path and Path(path).exists()]
    warnings = [*warnings, *collect_unreadable_warnings(dataset.broken_images)]
    return TrainingPlan(
        classes,
        dataset.proposal_file,
        items,
        config,
        digest,
        input_paths,
        warnings,
        initial_checkpoint,
    )


def train_or_reuse(
    plan: TrainingPlan,
    output: OutputDirectory,
    run_name: str,
    device: str | None,
    on_progress: ProgressCallback | None = None,
) -> WSODInferencer:
    """Return the model of ``plan``, trained unless ``output`` has it under ``run_name`` already."""
    device = device or plan.config.get('device')
    final_directory, staged_directory = output.path / run_name, output.staging_path / run_name
    config_path = staged_directory / 'config.py'
    settings = {**plan.config.to_dict(), 'work_dir': os.path.abspath(final_directory)}
    if plan.initial_checkpoint:
        settings['load_from'] = os.path.abspath(final_directory / INITIAL_WEIGHTS_NAME)
        staged_path = write_initial_checkpoint(plan.initial_checkpoint, staged_directory)
        plan.config.load_from = str(staged_path)
    write_file(config_path, format_config(settings))
    # The user named the config, so unlike the checkpoint's description it may use any component.
    if output.reuse_run():
        return WSODInferencer(final_directory, config_path, device, fast=False)
    trained = run_training(plan.config, staged_directory, final_directory, device, on_progress)
    gc.collect()  # The runner is in reference cycles, with its data set and its optimizer's state.
    inferencer = WSODInferencer(staged_directory, config_path, device, fast=False)
    if isinstance(trained, WeakDetector) and trained.pseudo_labeler:
        # This frees the training targets. The labeler keeps its segmented instances for labeling.
        trained.pseudo_labeler.clear_memo()
        inferencer.detector.pseudo_labeler = trained.pseudo_labeler
    return inferencer


def add_label_scores(
    summary: Summary,
    results: Sequence[ImageResult],
    items: Sequence[dict[str, Any]],
    image_kind: str,
) -> None:
    """Score labeled images against the data's boxes, if it has any, into ``summary``."""
    if scores := score_bboxes(results, items):
        num_trusted = sum('trusted_instances' in item for item in items)
        exclusion = f' (excluding the {num_trusted} in --boxes)' if num_trusted else ''
        summary.scores = scores.means
        summary.scores_heading = (
            f'On the {len(items) - num_trusted} {image_kind}{exclusion}, given their tags, '
            "against the data's own boxes"
        )
