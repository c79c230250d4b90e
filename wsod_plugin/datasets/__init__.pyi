from .samplers import BoundedEpochSampler as BoundedEpochSampler
from .summary import DataSummary as DataSummary
from .tag_datasets import CocoTagDataset as CocoTagDataset
from .tag_datasets import TagDataset as TagDataset
from .tag_datasets import VOCTagDataset as VOCTagDataset
