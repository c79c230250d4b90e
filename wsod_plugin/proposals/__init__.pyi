from .edges import edge_boxes as edge_boxes
from .registry import PROPOSAL_GENERATORS as PROPOSAL_GENERATORS
from .search import opencv_selective_search as opencv_selective_search
from .search import selective_search as selective_search
