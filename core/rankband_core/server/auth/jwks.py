"""An identity provider's public keys, kept current."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

import jwt

from rankband_core.errors import Failure, Reason, cause_of

log = logging.getLogger(__name__)
REFRESH_S = 300.0
# The least time between fetches, however many unknown key ids callers bring.
PAUSE_S = 3.0
_TIMEOUT_S = 5.0
# No HMAC: with a key that is published, anyone could sign.
_ALGORITHMS = {"EdDSA", *(family + bits for family in ("RS", "PS", "ES") for bits in ("256", "384", "512"))}


class KeySet:
    def __init__(self, url: str, on_withdrawal: Callable[[], None]) -> None:
        self._client = jwt.PyJWKClient(url, cache_jwk_set=False, timeout=_TIMEOUT_S, headers={"User-Agent": "rankband"})
        self._on_withdrawal = on_withdrawal
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._failing = False
        self._wanted = asyncio.Event()
        self._fetched = asyncio.Event()  # stays set during the pause

    async def find(self, key_id: str | None) -> jwt.PyJWK | None:
        """None only if the provider has just been asked, so a new key is never taken for a wrong one."""
        if key_id not in self._keys:
            pausing = self._fetched.is_set()
            if not pausing:
                self._wanted.set()
                await self._fetched.wait()
            if key_id not in self._keys and (pausing or self._failing):
                raise Failure(Reason.NOT_READY, "the token's key is not known here yet; try again")
        return self._keys.get(key_id)

    async def follow(self) -> None:
        while True:
            await self._fetch()
            self._fetched.set()
            await asyncio.sleep(PAUSE_S)
            self._fetched.clear()
            self._wanted.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(PAUSE_S if self._failing else REFRESH_S):
                    await self._wanted.wait()

    async def _fetch(self) -> None:
        try:
            keys = await asyncio.to_thread(self._download)
        except Exception as error:  # Whatever went wrong, the keys that are known stay in use.
            if not self._failing:
                log.warning("could not fetch the keys at --jwks-url, and will keep trying: %s", cause_of(error))
            self._failing = True
            return
        withdrawn = any(name not in keys or keys[name].key != key.key for name, key in self._keys.items())
        self._keys, self._failing = keys, False
        if withdrawn:
            self._on_withdrawal()

    def _download(self) -> dict[str | None, jwt.PyJWK]:
        listed = self._client.fetch_data()["keys"]
        try:
            keys = jwt.PyJWKSet(listed).keys
        except jwt.PyJWKSetError:  # The provider has withdrawn them all.
            keys = []
        return {
            key.key_id: key for key in keys if key.algorithm_name in _ALGORITHMS and key.public_key_use in ("sig", None)
        }
