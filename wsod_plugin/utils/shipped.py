"""Paths of the configs and weights that ship with the package."""

from pathlib import Path

from ..errors import InputError

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
WEIGHTS_DIRECTORY = _PACKAGE_DIRECTORY / 'weights'


def config_path(name: str) -> str:
    """Return the path of a shipped config, such as 'sfcm_vgg16_voc.py', for use in ``_base_``."""
    directory = _PACKAGE_DIRECTORY.parent / 'configs'
    if not (directory.parent / 'model-index.yml').is_file():  # Not a source checkout.
        directory = _PACKAGE_DIRECTORY / '.mim' / 'configs'
    path = directory / (name if name.endswith('.py') else f'{name}.py')
    if not path.is_file():
        names = ', '.join(sorted(file.stem for file in directory.glob('*.py')))
        raise InputError(f'There is no config named {name!r}. The main configs are: {names}')
    return str(path)
