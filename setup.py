import re
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
SEGMENTER = ['transformers>=4.56']
EXPORT = ['onnx']


class BuildWithConfigs(build_py):
    """Ships the configs and scripts inside the package, where OpenMMLab's tools look for them."""

    def run(self) -> None:
        super().run()
        target = Path(self.build_lib, 'wsod_plugin', '.mim')
        self.copy_tree('configs', str(target / 'configs'))
        self.copy_file('model-index.yml', str(target))
        self.mkpath(str(target / 'tools'))
        for name in ('_mmdet_script.py', 'train.py', 'test.py'):
            self.copy_file(f'tools/{name}', str(target / 'tools'))


setup(
    name='wsod_plugin',
    version=re.findall(r"__version__ = '(.+)'", (ROOT / 'wsod_plugin/__init__.py').read_text())[0],
    description='Weakly supervised object detection for MMDetection',
    long_description=(ROOT / 'README.md').read_text('utf-8'),
    long_description_content_type='text/markdown',
    license='Apache-2.0',
    python_requires='>=3.10',
    packages=find_packages(include=['wsod_plugin*']),
    package_data={'wsod_plugin': ['**/*.html', '**/*.css', '**/*.js', '**/*.pyi', 'weights/*.pth']},
    # mmcv, mmengine and OpenCV are left out on purpose: pip would install them over conda's.
    install_requires=[
        'filelock',
        'flask>=3',
        'lazy-loader',
        'matplotlib>=3.6',
        'mmdet>=3.3,<3.4',
        'numba',
        'numpy',
        'openpyxl',
        'pillow>=10.1',
        'pillow-heif',
        'psutil',
        'pyyaml',
        'safetensors',
        'scipy',
        'setuptools<81',  # mmengine needs pkg_resources.
        'timm>=1.0.16',
        'torch>=2.1',
        'torchvision',
        'tqdm',
        'waitress>=3.0.1',
    ],
    extras_require={
        'lite': ['mmcv-lite==2.1.0', 'opencv-contrib-python-headless', *SEGMENTER, *EXPORT],
        'sam': SEGMENTER,
        'onnx': EXPORT,
        'demo': ['scikit-image'],
        'dev': [
            'hypothesis',
            'import-linter',
            'mypy',
            'onnxruntime',
            'playwright',
            'pytest',
            'pytest-xdist',
            'ruff',
            'scikit-learn',
            'supervision',
        ],
    },
    entry_points={'console_scripts': ['wsod = wsod_plugin.cli:main']},
    cmdclass={'build_py': BuildWithConfigs},
)
