"""CoordinatorService as any router or coordinator serves it: the status from here, and the rest from the leader."""

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from rankband.v1 import coordinator_pb2 as api
from rankband_core.cluster.context import Context
from rankband_core.cluster.status import cluster_status
from rankband_core.errors import Failure, Reason
from rankband_core.peers.messages import Forward
from rankband_core.server.services import Handler, Service

COORDINATOR_SERVICE = api.DESCRIPTOR.services_by_name["CoordinatorService"]
_TIMEOUT_S = 20.0


def coordinator_service(context: Context) -> Service:
    def forwarding(method: MethodDescriptor) -> Handler:
        async def forward(request: Message) -> Message:
            leader = context.view.leader
            if leader is None:
                raise Failure(Reason.NOT_READY, "no coordinator leads the cluster; start one, or try again")
            reply = await context.peers.call(leader.id, Forward(method.name, request.SerializeToString()), _TIMEOUT_S)
            return GetMessageClass(method.output_type).FromString(reply)

        return forward

    async def get_status(_: api.GetStatusRequest) -> api.GetStatusResponse:
        return await cluster_status(context)

    handlers = {method.name: forwarding(method) for method in COORDINATOR_SERVICE.methods}
    return Service(COORDINATOR_SERVICE, handlers | {"GetStatus": get_status})
