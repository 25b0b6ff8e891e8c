"""Makes and verifies tokens. No message here repeats any part of one."""

import time
from collections.abc import Sequence

import jwt
import msgspec

from rankband_core import limits
from rankband_core.errors import Failure, Reason
from rankband_core.server.auth.caller import ANONYMOUS, Caller, Scope
from rankband_core.server.auth.jwks import KeySet
from rankband_core.server.auth.settings import DEFAULT_PARTY, Security

CACHE_BYTES_MAX = 32 << 20
_ENTRY_BYTES = 400
_SECRET_ALGORITHM = "HS256"
# For an issuer whose clock is ahead. Expiry gets none.
_LEEWAY_S = 60
# The prefix keeps an identity provider's own "admin" from counting here.
_SCOPES = {f"rankband:{scope.word}": scope for scope in Scope if scope is not Scope.PUBLIC}
_PROBLEMS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidSignatureError: "is signed with another key",
    jwt.InvalidIssuerError: "is from another issuer",
    jwt.InvalidAudienceError: "is for another audience",
    jwt.InvalidAlgorithmError: "is not signed with its key's algorithm",
    jwt.MissingRequiredClaimError: "lacks one of iss, aud, sub and exp",
    msgspec.ValidationError: "has a sub, exp, scope or boards of the wrong type",
}


class _Claims(msgspec.Struct):
    sub: str
    exp: float
    scope: str | list[str] = ""
    scp: str | list[str] = ""  # Okta's and Entra's name for it
    boards: frozenset[str] | msgspec.UnsetType = msgspec.UNSET


def create_token(security: Security, scope: Scope, subject: str, lifetime_s: int, boards: Sequence[str] = ()) -> str:
    assert security.auth_secret
    now_s = int(time.time())
    claims = {
        "iss": security.auth_issuer or DEFAULT_PARTY,
        "aud": security.auth_audience or DEFAULT_PARTY,
        "sub": subject,
        "scope": f"rankband:{scope.word}",
        "iat": now_s,
        "exp": now_s + lifetime_s,
        **({"boards": sorted(set(boards))} if boards else {}),
    }
    _caller(msgspec.convert(claims, _Claims))
    token = jwt.encode(claims, security.auth_secret, _SECRET_ALGORITHM)
    _check_length(token)
    return token


def bad_token(problem: str) -> Failure:
    return Failure(Reason.UNAUTHENTICATED, f"the token {problem}")


class Verifier:
    def __init__(self, security: Security) -> None:
        self.keys = KeySet(security.jwks_url, self._forget_all) if security.jwks_url else None
        self._security = security
        self._verified: dict[str, Caller] = {}
        self._bytes = 0

    async def identify(self, authorization: str) -> Caller:
        """Takes the header's value. A bad token is an error even where none is needed."""
        if not authorization:
            return ANONYMOUS
        caller = self._verified.get(authorization) or await self._verify(authorization)
        if caller.expires_s <= time.time():
            raise bad_token("has expired")
        return caller

    async def _verify(self, authorization: str) -> Caller:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise bad_token("must be sent as `authorization: Bearer TOKEN`")
        _check_length(token)
        try:
            key, algorithm = await self._key_of(token)
            try:
                claims = self._decode(token, key, algorithm)
            except jwt.InvalidSignatureError:
                if algorithm != _SECRET_ALGORITHM or not self._security.auth_second_secret:
                    raise
                claims = self._decode(token, self._security.auth_second_secret, algorithm)
            caller = _caller(msgspec.convert(claims, _Claims))
        except (jwt.PyJWTError, msgspec.ValidationError, ValueError) as error:
            raise bad_token(_PROBLEMS.get(type(error), "is not a valid JWT")) from None
        if self._bytes > CACHE_BYTES_MAX:
            self._forget_all()
        self._verified[authorization] = caller
        self._bytes += len(authorization) + _ENTRY_BYTES * (1 + len(caller.boards or ()))
        return caller

    def _decode(self, token: str, key: str | jwt.PyJWK, algorithm: str) -> dict[str, object]:
        return jwt.decode(
            token,
            key,
            [algorithm],
            {"require": ["iss", "aud", "sub", "exp"], "enforce_minimum_key_length": True},
            issuer=self._security.auth_issuer or DEFAULT_PARTY,
            audience=self._security.auth_audience or DEFAULT_PARTY,
            leeway=_LEEWAY_S,
        )

    async def _key_of(self, token: str) -> tuple[str | jwt.PyJWK, str]:
        """The algorithm is the key's own, never the one that the token asks for."""
        secret = self._security.auth_secret
        if self.keys:
            header = jwt.get_unverified_header(token)
            if not (secret and header.get("alg") == _SECRET_ALGORITHM):
                if header.get("alg") in ("none", _SECRET_ALGORITHM):
                    raise jwt.InvalidAlgorithmError
                if key := await self.keys.find(header.get("kid")):
                    return key, key.algorithm_name
                raise jwt.InvalidSignatureError
        assert secret
        return secret, _SECRET_ALGORITHM

    def _forget_all(self) -> None:
        self._verified, self._bytes = {}, 0


def _check_length(token: str) -> None:
    if len(token) > limits.TOKEN_BYTES_MAX:
        raise bad_token(f"is longer than {limits.TOKEN_BYTES_MAX:,} bytes")


def _caller(claims: _Claims) -> Caller:
    words = [word for one in (claims.scope, claims.scp) for word in (one.split() if isinstance(one, str) else one)]
    scope = max((_SCOPES[word] for word in words if word in _SCOPES), default=None)
    boards = None if claims.boards is msgspec.UNSET else claims.boards
    if scope is None:
        raise bad_token(f"has none of {', '.join(_SCOPES)} in its scope")
    if not 0 < len(claims.sub.encode()) <= limits.PLAYER_BYTES_MAX:
        raise bad_token(f"needs a subject of 1 to {limits.PLAYER_BYTES_MAX} bytes")
    if scope is Scope.ADMIN and boards is not None:
        raise bad_token("of an admin cannot be limited to boards")
    return Caller(claims.sub, scope, boards, claims.exp)
