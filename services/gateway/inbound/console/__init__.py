"""The console's static files. They hold no data, so anyone may load them."""

from pathlib import Path

from starlette.responses import FileResponse, Response

_FOLDER = Path(__file__).with_name("static")
# Named here because on Windows the system's own table may call a script plain text, which a browser will not run.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}

#: Each file by the path that serves it.
FILES = {
    "/" if file.name == "index.html" else f"/console/{file.name}": file
    for file in _FOLDER.iterdir()
    if file.suffix in _MEDIA_TYPES
}


def file_response(file: Path) -> Response:
    return FileResponse(file, headers=_HEADERS, media_type=_MEDIA_TYPES[file.suffix])
