"""A gRPC relay in front of a real router, which holds back chosen items of a batch as if their node were away."""

from concurrent.futures import ThreadPoolExecutor

import grpc

from rankband.v1 import leaderboard_pb2 as pb
from rankband.v1.types_pb2 import Error

_AWAY = Error(code=grpc.StatusCode.UNAVAILABLE.value[0], reason="NOT_READY", message="held back by the relay")
# The request and reply of each batch call, and the fields that hold their items.
_BATCHES = {
    "SubmitScores": (pb.SubmitScoresRequest, "submissions", pb.SubmitScoresResponse, "results"),
    "GetRanks": (pb.GetRanksRequest, "queries", pb.GetRanksResponse, "ranks"),
}


class Relay(grpc.GenericRpcHandler):
    """`away(item)` chooses the items. `batches` and `headers` record what was asked."""

    def __init__(self, target):
        self.away = lambda item: False
        self.batches = []
        self.headers = []
        self._channel = grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)])
        self._server = grpc.server(ThreadPoolExecutor(2), [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(None).wait()
        self._channel.close()

    def service(self, call):
        self.headers.append(dict(call.invocation_metadata))
        return grpc.unary_unary_rpc_method_handler(lambda data, _: self._forward(call.method, data))

    def _forward(self, method, data):
        send = self._channel.unary_unary(method)
        if (name := method.rpartition("/")[2]) not in _BATCHES:
            return send(data, timeout=60)
        request_type, questions, reply_type, answers = _BATCHES[name]
        items = list(getattr(request_type.FromString(data), questions))
        self.batches.append(items)
        away = [self.away(item) for item in items]
        request = request_type.FromString(data)
        request.ClearField(questions)
        getattr(request, questions).extend(item for item, held in zip(items, away, strict=True) if not held)
        passed = b"" if all(away) else send(request.SerializeToString(), timeout=60)
        real = iter(getattr(reply_type.FromString(passed), answers))
        return reply_type(**{answers: [{"error": _AWAY} if held else next(real) for held in away]}).SerializeToString()
