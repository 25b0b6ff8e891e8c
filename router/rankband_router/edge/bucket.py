"""Where tops are published: an S3-compatible bucket, or a folder. Each call raises `Unreachable` if it fails."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from rankband_core.errors import Misconfigured, Unreachable

# With none of these, the library would look for a cloud's metadata server, and fail only much later.
_LOGINS = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")


class Bucket:
    def __init__(self, url: str) -> None:
        """Raises `Misconfigured`. It connects to nothing yet."""
        parts = urlsplit(url)
        self._store: LocalStore | S3Store
        try:
            if parts.scheme == "file" and not parts.netloc and parts.path.startswith("/"):
                self._store = LocalStore(Path(unquote(parts.path)), automatic_cleanup=True, mkdir=True)
            elif parts.scheme != "s3" or not parts.netloc or "@" in parts.netloc:
                raise Misconfigured("--publish-url must be s3://BUCKET/PREFIX or file:///DIR, with no login in it")
            elif not any(map(os.environ.get, _LOGINS)):
                raise Misconfigured("--publish-url needs a login: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
            else:
                plain = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
                self._store = S3Store(
                    parts.netloc,
                    prefix=parts.path.strip("/") or None,
                    client_options={"timeout": "10s", "allow_http": plain},
                    retry_config={"max_retries": 0},  # A repeat could publish a top that is no longer public.
                )
        except (BaseError, OSError, ValueError) as error:
            raise Misconfigured(f"--publish-url: {_cause(error)}") from None

    async def read(self, key: str) -> bytes | None:
        with _failing(), suppress(FileNotFoundError):
            return bytes(await (await self._store.get_async(key)).bytes_async())
        return None

    async def write(self, key: str, json: bytes, cache_control: str) -> None:
        """A reader sees the old object or the new one, whole. A folder keeps no headers."""
        headers = {"Content-Type": "application/json", "Cache-Control": cache_control}
        with _failing():
            await self._store.put_async(key, json, attributes=headers if isinstance(self._store, S3Store) else None)

    async def remove(self, key: str) -> None:
        with _failing(), suppress(FileNotFoundError):
            await self._store.delete_async(key)


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        raise Unreachable(f"--publish-url failed: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    return " ".join(str(error).partition("\n\nDebug source")[0].split())[:500]
