"""Time each feature against an alternative or a lower bound: python tools/benchmarks [GROUP...]"""

import argparse
import contextlib
import importlib
import os
import sys
import tempfile
from pathlib import Path

GROUPS = (
    'proposal_methods',
    'layers',
    'wsddn_step',
    'passes',
    'interfaces',
    'commands',
    'training_commands',
    'scaling',
)
TOOLS = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('groups', nargs='*', help=f'of {", ".join(GROUPS)}; all by default')
    parser.add_argument('--voc', default='data/VOCdevkit', help='where the photographs are')
    parser.add_argument(
        '--image-ratio', type=float, default=1, help='of the images, for a quick run'
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f'no such group: {", ".join(unknown)}')
    sys.path += [str(TOOLS), str(TOOLS.parent)]
    from timing import BenchmarkContext

    with tempfile.TemporaryDirectory() as temp_directory:
        os.environ['WSOD_CACHE'] = os.path.join(temp_directory, 'cache')
        context = BenchmarkContext(
            Path(arguments.voc).absolute(), Path(temp_directory), arguments.image_ratio
        )
        print('| Benchmark | Ours | Baseline | Its time | Ratio | Note |\n' + '| --- ' * 6 + '|')
        for group in arguments.groups or GROUPS:
            with contextlib.redirect_stdout(sys.stderr):  # The jobs print their summaries.
                for row in importlib.import_module(group).run_benchmarks(context):
                    print(row, file=sys.__stdout__, flush=True)


main()
