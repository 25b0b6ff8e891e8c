import asyncio
import time

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from rankband.errors import from_rpc
from rankband_core.server.serving import Listener


async def test_every_call_that_a_stop_cuts_off_is_retryable():
    listener, answered = Listener("127.0.0.1", 0), asyncio.Semaphore(0)

    async def slowly():
        time.sleep(0.003)  # Holds up the loop, so that calls wait inside gRPC.
        answered.release()
        return True

    def call_until_it_fails(stub):
        try:
            while True:
                stub.Check(HealthCheckRequest(), timeout=60)
        except grpc.RpcError as failure:
            return from_rpc(failure, listener.address)

    with grpc.insecure_channel(listener.address, [("grpc.enable_http_proxy", 0)]) as channel:
        async with listener.serving([], slowly):
            callers = asyncio.gather(*(asyncio.to_thread(call_until_it_fails, HealthStub(channel)) for _ in range(5)))
            for _ in range(30):
                await answered.acquire()
        assert [error for error in await callers if not error.retryable] == []
