"""`rankband status`."""

from typing import TYPE_CHECKING, Any

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options import DEFAULT_ADDRESS, Address, Json, connect
from rankband_cli.output import counted, print_json, print_line, print_table

if TYPE_CHECKING:
    from google.protobuf.message import Message

    from rankband.v1.coordinator_pb2 import GetStatusResponse

app = typer.Typer()


@app.command()
def status(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Show the nodes. Exits 0 only when everything is serving."""
    from rankband.v1 import coordinator_pb2 as api

    with connect(address) as client:
        reply = client.call(api.GetStatusRequest(), api.GetStatusResponse)
    nodes = [
        _fields(node) | {"state": api.NodeState.Name(node.state).removeprefix("NODE_STATE_").lower()}
        for node in reply.nodes
    ]
    if as_json:
        lists = {"nodes": nodes, "problems": list(reply.problems), "warnings": list(reply.warnings)}
        lists["ingests"] = [_fields(one) | {"first_held": list(one.first_held)} for one in reply.ingests]
        print_json(_fields(reply) | lists | {"leader": reply.leader or None})
    else:
        _print_status(reply, nodes)
    if not reply.serving:
        raise CommandError(f"not everything is serving: {'; '.join(reply.problems)}. If this lasts, see the logs.")


def _fields(message: "Message") -> dict[str, Any]:
    # Protobuf's own JSON would quote the counts.
    return {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}


def _print_status(reply: "GetStatusResponse", nodes: list[dict[str, Any]]) -> None:
    headers = ["NODE", "STATE", "SLOTS", "BANDS", "KEYS", "PROCESS", "REDIS", "DELIVERY LAG", "SNAPSHOT LAG"]
    print_table(headers, map(_row, nodes), right=headers[2:])
    print_line()
    print_line(
        f"{counted(reply.boards, 'board')}, {counted(reply.ladders, 'ladder')}. Leader: {reply.leader or 'none'}."
    )
    if reply.paused:
        print_line("Balancing is paused.")
    if reply.ladders_moving:
        print_line(f"Moving keys of {counted(reply.ladders_moving, 'ladder')}.")
    if reply.ladders_loading:
        keys = f"{reply.loading_keys:,} keys of {max(reply.loading_keys, reply.loading_keys_total):,} or more"
        print_line(f"Loading {counted(reply.ladders_loading, 'ladder')}: {keys}.")
    for one in reply.ingests:
        held = (
            f" {counted(one.periods_held, 'period')} kept open for it, from {one.first_held[0]}."
            if one.first_held
            else ""
        )
        print_line(f"Topic {one.topic}: lag {one.lag:,}{'' if one.running else ' when last seen'}.{held}")
    for warning in reply.warnings:
        print_line(f"WARNING: {warning}.")
    if reply.serving:
        print_line("Everything is serving.")


def _row(node: dict[str, Any]) -> list[str]:
    from rich.filesize import decimal

    if node["state"] in ("down", "unreachable"):
        return [node["id"], node["state"], *"-" * 7]
    return [
        node["id"],
        node["state"],
        _part(node["slots_serving"], node["slots"]),
        _part(node["bands"] - node["bands_loading"], node["bands"]),
        f"{node['keys']:,}",
        decimal(node["process_bytes"]),
        " of ".join(map(decimal, filter(None, (node["redis_bytes"], node["redis_bytes_max"])))),
        f"{node['delivery_lag_s'] * 1000:,.0f} ms",
        decimal(node["snapshot_lag_bytes"]),
    ]


def _part(ready: int, count: int) -> str:
    return f"{count:,}" if ready == count else f"{ready:,} of {count:,}"
