"""The Flask application: the page's static files and its JSON API."""

import mimetypes
from typing import Any

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from ..errors import InputError
from .corrections import CorrectionsFileError
from .image_state import parse_state
from .pixels import LONG_SIDES, build_image_response
from .retraining import Retrainer
from .security import add_security_headers, check_request_origin
from .segmenter import SegmenterClient, SegmenterLoadingError
from .session import ReviewSession, UnknownImageError

MAX_REQUEST_BYTES = 4_000_000
_MAX_PREPARED_IMAGES = 2
# The page discards an edit on 400, and repeats it on the other codes.
_STATUS_CODES = {
    InputError: 400,
    UnknownImageError: 404,
    CorrectionsFileError: 500,
    OSError: 500,
    SegmenterLoadingError: 503,
}

Json = dict[str, Any]


def create_app(session: ReviewSession, segmenter: SegmenterClient, retrainer: Retrainer) -> Flask:
    """Build the application. Every error response is ``{'error': message}``."""
    # The Windows registry may map .js to text/plain, which browsers refuse for modules.
    mimetypes.add_type('text/javascript', '.js')
    app = Flask(__name__)
    app.config['MAX_CONTENT_LENGTH'] = MAX_REQUEST_BYTES
    app.before_request(check_request_origin)
    app.after_request(add_security_headers)
    app.register_error_handler(HTTPException, lambda e: ({'error': e.description}, e.code))
    for error_type, code in _STATUS_CODES.items():
        app.register_error_handler(error_type, lambda e, code=code: ({'error': str(e)}, code))

    @app.get('/')
    def get_page() -> Response:
        return app.send_static_file('index.html')

    @app.get('/api/index')
    def get_index() -> Json:
        return session.get_index()

    @app.get('/api/status')
    def get_status() -> Json:
        # Read first, so that a 'finished' state is never paired with the previous results.
        retraining = retrainer.get_status()
        if retraining['state'] != 'running':
            session.reload_results()
        return {
            'revisions': session.get_revisions(),
            'retraining': retraining,
            'segmenter': segmenter.get_status(),
        }

    @app.get('/api/images/<image_id>')
    def get_state(image_id: str) -> Json:
        return session.get_state(image_id)

    @app.put('/api/images/<image_id>')
    def save_edit(image_id: str) -> Json:
        base, edited = (parse_state(_get_field(name, dict)) for name in ('base', 'edited'))
        return session.save_edit(image_id, base, edited)

    @app.get('/api/images/<image_id>/<any(thumbnail, full):variant>.jpg')
    def get_pixels(image_id: str, variant: str) -> Response:
        return build_image_response(*session.get_image_file(image_id), LONG_SIDES[variant])

    @app.post('/api/images/<image_id>/segment')
    def segment_point(image_id: str) -> Json:
        path, (height, width) = session.get_image_file(image_id)
        x, y = (_get_field(name, (int, float)) for name in 'xy')
        if not (0 <= x <= width and 0 <= y <= height):
            raise InputError(f'The point x={x}, y={y} is outside the {width}x{height} image')
        return {'bboxes': segmenter.predict_bboxes(path, x, y)}

    @app.post('/api/prepare')
    def prepare_images() -> Json:
        image_ids = _get_field('ids', list)[:_MAX_PREPARED_IMAGES]
        segmenter.prepare_images([session.get_image_file(str(key))[0] for key in image_ids])
        return segmenter.get_status()

    @app.post('/api/retraining')
    def start_retraining() -> Json:
        if retrainer.get_status()['state'] != 'running':
            session.prepare_retraining()
            retrainer.start()
        return retrainer.get_status()

    @app.delete('/api/retraining')
    def cancel_retraining() -> Json:
        retrainer.cancel()
        return retrainer.get_status()

    return app


def _get_field(name: str, expected_type: type | tuple[type, ...]) -> Any:
    body = request.get_json()
    if not isinstance(body, dict) or not isinstance(body.get(name), expected_type):
        raise InputError(f'The JSON body has no valid field {name!r}')
    return body[name]
