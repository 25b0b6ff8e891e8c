"""The page's files, served as they are written. They hold no data, so they need no token."""

from importlib.resources import files
from pathlib import PurePath

from rankband_router.http import headers
from rankband_router.http.routes import Body, tagged

PATH = "/console/"
# Not from `mimetypes`, which asks the machine, and a browser refuses a script of the wrong type.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "base-uri 'none'",
    "frame-ancestors 'none'",
    # No form can put a token in a URL, and no script can turn text into markup.
    "form-action 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "cache-control": headers.PRIVATE,
}


def by_path() -> dict[str, tuple[Body, str]]:
    """Each file with its media type. Only these paths exist, so no request names a file."""
    return {
        PATH + file.name.removesuffix("index.html"): (tagged(file.read_bytes()), media_type)
        for file in (files(__package__) / "static").iterdir()
        if (media_type := _TYPES.get(PurePath(file.name).suffix))
    }
