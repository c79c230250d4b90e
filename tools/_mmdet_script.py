"""Runs a script that mmdet ships, with the plugin loaded, so that its flags work here."""

import importlib.util
import sys
from pathlib import Path

# The checkout comes first, so that the tools work without installing it.
_ROOT = Path(__file__).resolve().parents[1]
if (_ROOT / 'wsod_plugin').is_dir():
    sys.path.insert(0, str(_ROOT))

import mmdet  # noqa: E402

from wsod_plugin.engine import WSODRunner  # noqa: E402
from wsod_plugin.errors import InputError  # noqa: E402


def run_mmdet_script(name: str) -> None:
    """Run ``tools/<name>`` of the installed mmdet on ``sys.argv``."""
    path = Path(mmdet.__file__).parent / '.mim' / 'tools' / name
    spec = importlib.util.spec_from_file_location('mmdet_script', path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.Runner = WSODRunner  # For configs that name no runner_type.
    try:
        module.main()
    except InputError as error:
        sys.exit(f'error: {error}')
