"""The registry in etcd, under a key prefix.

etcd's revision also counts changes outside the prefix, which no watcher of ours would ever be told of. So that every
revision given out here is one that all watchers reach, a call that might change nothing writes the *marker*: the key
that is the prefix itself, which callers never see.
"""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from typing import Any, Self

import grpc
from aetcd import rpc

from rankband_core.errors import Denied, Misconfigured, Unreachable
from rankband_core.shardmap.etcd_client import EtcdClient, EtcdSettings, Member, Rejected
from rankband_core.shardmap.registry import SWAP_KEYS_MAX, Item, Uncompacted, Update

__all__ = ["EtcdRegistry", "EtcdSettings"]

PAGE_KEYS = 2000
SLOW_TIMEOUT_S = 5.0
# A watch that has been silent this long checks that its member is still answering.
QUIET_S = 2.0
RETRY_S = 0.2
# A busy process reads only a few messages a second. etcd sends an open watch one for each change, and a new watch one
# for each thousand, so a watch that is this far behind starts again.
BEHIND_REVISIONS_MAX = 100
# Even if each revision rewrote the 16 kB that name the slots' homes, these would fill under half of etcd's quota.
HISTORY_REVISIONS_MAX = 50_000
# Other refusals, such as "too many requests", pass.
_WRONG_SETTING = {
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.UNIMPLEMENTED,
}

log = logging.getLogger(__name__)


class EtcdRegistry:
    def __init__(self, client: EtcdClient, prefix: str) -> None:
        self._client = client
        self._prefix = prefix.encode()
        self._prefix_end = self._prefix[:-1] + bytes([self._prefix[-1] + 1])
        self._revision = 0  # etcd's, as of its latest reply

    @classmethod
    async def open(cls, settings: EtcdSettings) -> Self:
        # With the closing slash, the prefix "game" does not take in the keys of "game2".
        prefix = settings.prefix.removesuffix("/") + "/"
        client = EtcdClient(settings, probe_key=prefix.encode())
        try:
            await client.call(client.probe)
        except BaseException as error:
            await client.close()
            if isinstance(error, Rejected) and error.code in _WRONG_SETTING:
                raise Misconfigured(f"{error}: check etcd's user and password, and its rights on {prefix}") from None
            # gRPC passes a TLS error on only as text.
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Denied(f"{error}: check etcd's TLS settings") from None
            if isinstance(error, Unreachable):
                raise Unreachable(f"{error}: check that etcd is running, and its endpoints and TLS settings") from None
            raise
        return cls(client, prefix)

    async def watch(self) -> AsyncIterator[Update]:
        last: Item | None = None  # the latest change that was yielded, be it the marker's
        failing = False
        while True:
            try:
                if last is None or not await self._is_in_history(last):
                    last, items = await self._read_whole()
                    yield Update(last.revision, [item for item in items if item.key], whole=True)
                failing = False
                async with contextlib.aclosing(self._changes_after(last)) as changes:
                    async for items in changes:
                        last = items[-1]
                        yield Update(last.revision, [item for item in items if item.key], whole=False)
            except Unreachable as error:
                if not failing:
                    log.warning("The watch of the shard map broke and will resume: %s", error)
                failing = True
            await asyncio.sleep(RETRY_S)

    async def swap(self, expect: Mapping[str, int], change: Mapping[str, bytes | None], lease: int = 0) -> int | None:
        if max(len(expect), len(change)) > SWAP_KEYS_MAX:
            raise ValueError(f"a swap takes at most {SWAP_KEYS_MAX} keys")
        if all(value is None for value in change.values()):
            change = {**change, "": b""}  # a write is also what makes etcd check the lease
        request = rpc.TxnRequest()
        for key, revision in expect.items():
            request.compare.add(
                key=self._key(key), target=rpc.Compare.MOD, result=rpc.Compare.EQUAL, mod_revision=revision
            )
        for key, value in change.items():
            if value is None:
                request.success.add(request_delete_range=rpc.DeleteRangeRequest(key=self._key(key)))
            else:
                request.success.add(request_put=rpc.PutRequest(key=self._key(key), value=value, lease=lease))
        with _unless(grpc.StatusCode.NOT_FOUND):
            # Sent again, a swap that had won would report that it lost.
            reply = await self._client.call(
                lambda member, options: member.kv.Txn(request, **options), repeatable=False, timeout_s=SLOW_TIMEOUT_S
            )
            self._revision = reply.header.revision
            return self._revision if reply.succeeded else None
        return None

    async def revision_of(self, key: str) -> int:
        request = rpc.RangeRequest(key=self._key(key), keys_only=True)
        reply = await self._client.call(lambda member, options: member.kv.Range(request, **options))
        self._revision = reply.header.revision
        return int(reply.kvs[0].mod_revision) if reply.kvs else 0

    async def grant(self, ttl_s: int) -> int:
        request = rpc.LeaseGrantRequest(TTL=ttl_s)
        return int((await self._client.call(lambda member, options: member.lease.LeaseGrant(request, **options))).ID)

    async def renew(self, lease: int) -> bool:
        async def keep_alive(member: Member, options: dict[str, Any]) -> list[Any]:
            requests = iter([rpc.LeaseKeepAliveRequest(ID=lease)])
            return [reply async for reply in member.lease.LeaseKeepAlive(requests, **options)]

        if replies := await self._client.call_urgently(keep_alive):
            self._revision = replies[0].header.revision
            return bool(replies[0].TTL > 0)
        raise Unreachable("etcd did not answer a renewal")

    async def revoke(self, lease: int) -> None:
        request = rpc.LeaseRevokeRequest(ID=lease)
        with _unless(grpc.StatusCode.NOT_FOUND):
            await self._client.call(lambda member, options: member.lease.LeaseRevoke(request, **options))

    async def compact(self, revision: int) -> None:
        request = rpc.CompactionRequest(revision=revision)
        with _unless(grpc.StatusCode.OUT_OF_RANGE):
            with _unless(grpc.StatusCode.PERMISSION_DENIED):
                await self._client.call(lambda member, options: member.kv.Compact(request, **options))
                return
            # From 3.4.42, 3.5.28 and 3.6.9 only root may. That is no fault if etcd compacts by itself.
            if revision > HISTORY_REVISIONS_MAX:
                await self._range(key=self._prefix, revision=revision - HISTORY_REVISIONS_MAX)
                raise Uncompacted

    async def close(self) -> None:
        await self._client.close()

    def _key(self, key: str) -> bytes:
        return self._prefix + key.encode()

    def _item(self, pair: Any, deleted: bool = False) -> Item:
        return Item(pair.key[len(self._prefix) :].decode(), None if deleted else pair.value, pair.mod_revision)

    async def _range(self, **fields: object) -> Any:
        request = rpc.RangeRequest(**fields)
        reply = await self._client.call(
            lambda member, options: member.kv.Range(request, **options), timeout_s=SLOW_TIMEOUT_S
        )
        self._revision = reply.header.revision
        return reply

    async def _read_whole(self) -> tuple[Item, list[Item]]:
        """Writes the marker, and returns it with the map as of that write."""
        request = rpc.PutRequest(key=self._prefix, value=secrets.token_hex(8).encode())
        reply = await self._client.call(lambda member, options: member.kv.Put(request, **options))
        marker = Item("", request.value, reply.header.revision)
        items: list[Item] = []
        start = self._prefix
        while True:
            page = await self._range(key=start, range_end=self._prefix_end, revision=marker.revision, limit=PAGE_KEYS)
            items += map(self._item, page.kvs)
            if not page.more:
                return marker, items
            start = page.kvs[-1].key + b"\0"

    async def _is_in_history(self, change: Item) -> bool:
        """False after a compaction, or once etcd was wiped or restored: a watch would then be silent or wrong."""
        with _unless(grpc.StatusCode.OUT_OF_RANGE):
            found = await self._range(key=self._key(change.key), revision=change.revision)
            return [self._item(pair) for pair in found.kvs] == ([] if change.value is None else [change])
        return False

    async def _changes_after(self, last: Item) -> AsyncGenerator[list[Item], None]:
        """Yields whole transactions until etcd ends the watch, as it does for a compaction or a stale token."""
        member = await self._client.call(self._client.probe)
        create = rpc.WatchCreateRequest(key=self._prefix, range_end=self._prefix_end, start_revision=last.revision + 1)
        stream = member.watch.Watch(iter([rpc.WatchRequest(create_request=create)]), metadata=self._client.metadata())
        # A task, since a timeout on the read itself would cancel the stream.
        reading = asyncio.create_task(_next_reply(stream))
        try:
            while True:
                ends = [reading, member.retired]
                while not (await asyncio.wait(ends, timeout=QUIET_S, return_when=asyncio.FIRST_COMPLETED))[0]:
                    await self._client.call_member(member, self._client.probe)
                if member.retired.done():
                    return
                reply = reading.result()
                if reply is None or reply.canceled:
                    return
                if reply.created and not await self._is_in_history(last):
                    return
                if reply.events:
                    yield [self._item(event.kv, event.type == rpc.Event.DELETE) for event in reply.events]
                    if self._revision - reply.header.revision > BEHIND_REVISIONS_MAX:
                        return
                reading = asyncio.create_task(_next_reply(stream))
        finally:
            stream.cancel()
            reading.cancel()


async def _next_reply(stream: Any) -> Any:
    """None once the stream has ended, for whatever reason: the next call finds out what is wrong."""
    with contextlib.suppress(grpc.aio.AioRpcError, asyncio.CancelledError):
        reply = await stream.read()
        return None if reply is grpc.aio.EOF else reply
    return None


@contextlib.contextmanager
def _unless(code: grpc.StatusCode) -> Iterator[None]:
    """Ends the block quietly if etcd refuses with this code."""
    try:
        yield
    except Rejected as error:
        if error.code != code:
            raise
