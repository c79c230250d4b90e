"""Restriction of the server to its own page."""

import re

from flask import Response, abort, request

_LOOPBACK_HOST = re.compile(r'(127\.0\.0\.1|localhost|\[::1\])(:\d+)?', re.IGNORECASE)
_RESPONSE_HEADERS = {
    'Content-Security-Policy': (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    'Cross-Origin-Resource-Policy': 'same-origin',
    'X-Content-Type-Options': 'nosniff',
    'Cache-Control': 'private, no-cache',
}


def check_request_origin() -> None:
    """Reject a request for another host name (DNS rebinding) or from another origin (CSRF).

    Any port is allowed in the Host header, because an SSH tunnel may change it.
    """
    host = request.headers.get('Host', '')
    if not _LOOPBACK_HOST.fullmatch(host):
        abort(403, 'The Host header must be 127.0.0.1 or localhost.')
    is_same_origin = request.headers.get('Origin', f'http://{host}') == f'http://{host}'
    # Browsers omit Origin for images and links. 'none' means an address that the user entered.
    fetch_site = request.headers.get('Sec-Fetch-Site', 'none')
    if not is_same_origin or fetch_site not in ('same-origin', 'none'):
        abort(403, 'Requests from other origins are refused. Enter the URL in the address bar.')


def add_security_headers(response: Response) -> Response:
    response.headers.update(_RESPONSE_HEADERS)
    return response
