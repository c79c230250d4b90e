"""The ``wsod`` command. It imports torch and mmdet only for the subcommands that need them."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from . import __version__, apis
from .apis.summary import Summary
from .datasets.formats import FORMAT_NAMES
from .errors import InputError
from .registration import register_all_modules
from .utils.cache_directory import clear_cache, get_cache_root, get_cache_sizes

_RUN_HELP = 'a run directory, a checkpoint, or "voc"'
_BOXES_HELP = 'complete, trusted boxes of some images'
_MAX_PORT = 65535


class _CfgOptionsAction(argparse.Action):
    """mmengine's ``DictAction``, imported when the flag is used."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Any, values: Any, flag: Any = None
    ) -> None:
        from mmengine import DictAction

        try:
            DictAction(self.option_strings, self.dest)(parser, namespace, values)
        except (ValueError, AssertionError):
            parser.error(f'{flag} expects KEY=VALUE with balanced brackets, got {values}')


def _parse_port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= _MAX_PORT):
        raise argparse.ArgumentTypeError(f'expected a number from 0 to {_MAX_PORT}, got {text!r}')
    return int(text)


def _add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('data', metavar='DATA', help='class directories, a table or annotations')
    group = parser.add_argument_group('reading DATA')
    group.add_argument('--split', metavar='NAME', help='the split to read')
    group.add_argument('--images', metavar='DIR', help='the image directory, if not beside DATA')
    group.add_argument('--format', choices=FORMAT_NAMES, help='the format, if several match')
    group.add_argument('--image-column', metavar='NAME', help="a table's column of file names")
    group.add_argument('--tag-column', metavar='NAME', help="a table's column of tags")
    group.add_argument('--tag-separator', metavar='TEXT', help='the separator of tags in a cell')


def _add_output_arguments(
    parser: argparse.ArgumentParser, metavar: str, default_help: str = ''
) -> None:
    help_text = f'the output path {default_help}'
    parser.add_argument('--out', required=not default_help, metavar=metavar, help=help_text)
    parser.add_argument('--overwrite', action='store_true', help="replace another job's results")


def _add_training_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--boxes', metavar='FILE', help=_BOXES_HELP)
    parser.add_argument('--config', help="a config's name or file (default: MapRefine)")
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action=_CfgOptionsAction,
        metavar='KEY=VALUE',
        help='as in mmdet',
    )


def _add_inference_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--config', help="a config to replace the checkpoint's own")
    parser.add_argument(
        '--fast',
        action=argparse.BooleanOptionalAction,
        help='merge most tokens (faster, less precise), or none',
    )


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser('wsod', description='Learn to draw boxes from image tags.')
    parser.add_argument('--version', action='version', version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar='COMMAND')

    def add_command(
        name: str, handler: Callable[..., str], description: str, has_device: bool = True
    ) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=description, description=description)
        subparser.set_defaults(handler=handler)
        if has_device:
            help_text = 'such as cpu or cuda:1 (default: a GPU if there is one)'
            subparser.add_argument('--device', metavar='NAME', help=help_text)
        return subparser

    subparser = add_command('inspect', _inspect_data, 'show what would be trained on', False)
    _add_data_arguments(subparser)
    subparser.add_argument('--boxes', metavar='FILE', help=_BOXES_HELP)
    subparser.add_argument('--json', action='store_true', help='list every image, as JSON')

    subparser = add_command('label', _bind_job('label'), 'draw boxes on tagged images')
    _add_data_arguments(subparser)
    _add_output_arguments(subparser, 'DIR')
    _add_training_arguments(subparser)
    subparser.add_argument('--model', metavar='RUN', help=f'skip training, and use {_RUN_HELP}')

    subparser = add_command('review', _serve_review, 'correct the boxes of `label` in a browser')
    subparser.add_argument('directory', metavar='DIR', help='the output directory of `label`')
    subparser.add_argument(
        '--port', type=_parse_port, metavar='N', help='(default: 8765, or else a free port)'
    )

    subparser = add_command('train', _bind_job('train'), 'train a model on tagged images')
    _add_data_arguments(subparser)
    _add_output_arguments(subparser, 'RUN')
    _add_training_arguments(subparser)

    subparser = add_command('eval', _bind_job('evaluate'), 'score a model against boxes or tags')
    subparser.add_argument('run', metavar='RUN', help=_RUN_HELP)
    _add_data_arguments(subparser)
    _add_output_arguments(subparser, 'DIR', '(default: eval_<digest>)')
    _add_inference_arguments(subparser)

    subparser = add_command('detect', _bind_job('detect'), 'find objects in images and videos')
    subparser.add_argument('run', metavar='RUN', help=_RUN_HELP)
    subparser.add_argument('images', metavar='IMAGES', help='an image, a video or a directory')
    _add_output_arguments(subparser, 'DIR')
    subparser.add_argument(
        '--score-thr', type=float, default=0, help="one threshold in place of the model's per class"
    )
    _add_inference_arguments(subparser)

    subparser = add_command('export', _export_model, 'write a model as one ONNX file')
    subparser.add_argument('run', metavar='RUN', help=_RUN_HELP)
    _add_output_arguments(subparser, 'FILE.onnx')

    handler = _bind_job('write_proposals')
    subparser = add_command('proposals', handler, 'write proposals for mmdet', False)
    subparser.add_argument('images', metavar='IMAGES', help='an image or a directory')
    _add_output_arguments(subparser, 'FILE.pkl')
    subparser.add_argument(
        '--method',
        default='selective_search',
        help='selective_search (the default), opencv_selective_search or edge_boxes',
    )
    subparser.add_argument('--max-boxes', type=int, default=2000, help='per image (%(default)s)')

    subparser = add_command('cache', _describe_cache, 'show the size of the cache', False)
    subparser.add_argument('--clear', action='store_true', help='empty it first')
    return parser


def _bind_job(function_name: str) -> Callable[..., str]:
    """Return a handler that calls a function of ``apis`` and formats its summary."""

    def run_job(**options: Any) -> str:
        register_all_modules()
        return getattr(apis, function_name)(**options).format_text()

    return run_job


def _inspect_data(json: bool, **options: Any) -> str:
    summary = apis.inspect(**options)
    return summary.format_json() if json else summary.format_text()


def _serve_review(directory: str, port: int | None, device: str | None) -> str:
    from .review import serve

    serve(directory, port, device)
    return ''


def _export_model(run: str, out: str, overwrite: bool, device: str | None) -> str:
    if not out.lower().endswith('.onnx'):
        raise InputError(f'--out must end in .onnx, got {out}.')
    if os.path.lexists(out) and not overwrite:
        raise InputError(f'Output file {out} exists. Pass --overwrite or a different --out.')
    register_all_modules()
    from .deploy import export_onnx

    return Summary({'ONNX model': export_onnx(run, out, device)}).format_text()


def _describe_cache(clear: bool) -> str:
    if clear:
        clear_cache()
    sizes = [f'{kind:<10}{size / 1e6:10,.1f} MB' for kind, size in get_cache_sizes().items()]
    return Summary({'Cache': get_cache_root()}, notes=sizes).format_text()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command with ``arguments``, by default those of the process."""
    options = vars(_build_parser().parse_args(arguments))
    try:
        text = options.pop('handler')(**options)
    except (InputError, OSError) as error:
        sys.exit(f'error: {error}')
    except KeyboardInterrupt:
        sys.exit('Interrupted. Repeat the command to resume.')
    if text:
        print(text)
