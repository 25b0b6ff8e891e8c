"""ListActions: reads what `rankband_core.cluster.audit_log` has recorded."""

from rankband.v1 import audit_pb2 as api
from rankband_core import limits
from rankband_core.cluster.context import Context
from rankband_core.model import formats
from rankband_core.store import journals
from rankband_router.admin.audit.history import PAGE_SIZE_DEFAULT
from rankband_router.codec.fields import at_most
from rankband_router.codec.page_tokens import decode_token, encode_token

_PAGE_BYTES = 2 << 20
_READ_MAX = 20_000


class ActionLog:
    def __init__(self, context: Context) -> None:
        self._store = context.store

    async def list_actions(self, request: api.ListActionsRequest) -> api.ListActionsResponse:
        size = at_most(request.page_size, "page_size", limits.HISTORY_PAGE_MAX) or PAGE_SIZE_DEFAULT
        start = decode_token(request.page_token, tuple[int, str]) if request.page_token else None
        reply, read, size_bytes = api.ListActionsResponse(), 0, 0
        for day, shelf in sorted((await journals.action_shelves(self._store)).items(), reverse=True):
            if start and -day < start[0]:
                continue
            async for name, data in self._store.read_shelf(shelf):
                if start and (-day, name) < start:
                    continue
                if len(reply.actions) == size or size_bytes > _PAGE_BYTES or read == _READ_MAX:
                    reply.next_page_token = encode_token((-day, name))
                    return reply
                read += 1
                action = api.Action.FromString(formats.decode(data, bytes))
                if request.board in ("", action.board):
                    reply.actions.append(action)
                    size_bytes += len(data)
        return reply
