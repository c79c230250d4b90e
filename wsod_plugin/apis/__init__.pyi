from .inferencer import WSODInferencer as WSODInferencer
from .inspection import inspect as inspect
from .jobs import detect as detect
from .jobs import label as label
from .jobs import train as train
from .jobs import write_proposals as write_proposals
from .recorded_jobs import load_results as load_results
