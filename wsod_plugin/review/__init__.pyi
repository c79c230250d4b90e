from .order import compute_review_order as compute_review_order
from .server import serve as serve
