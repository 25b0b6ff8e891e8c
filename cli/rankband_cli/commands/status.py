"""`rankband status`."""

from typing import TYPE_CHECKING, Any

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.common import DEFAULT_ADDRESS, Address, Json, connect
from rankband_cli.options.times import format_duration
from rankband_cli.output.text import counted, print_json, print_line, print_table

if TYPE_CHECKING:
    from google.protobuf.message import Message

    from rankband import Client
    from rankband.v1.coordinator_pb2 import GetStatusResponse

app = typer.Typer()


@app.command()
def status(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Show the nodes. Exits 0 only when everything is serving."""
    from rankband.v1 import coordinator_pb2 as api

    with connect(address) as client:
        reply = client.call(api.GetStatusRequest(), api.GetStatusResponse)
        journal = _journal(client)
    nodes = [
        _fields(node) | {"state": api.NodeState.Name(node.state).removeprefix("NODE_STATE_").lower()}
        for node in reply.nodes
    ]
    if as_json:
        lists = {"nodes": nodes, "problems": list(reply.problems), "warnings": list(reply.warnings)}
        lists["ingests"] = [_fields(one) | {"first_held": list(one.first_held)} for one in reply.ingests]
        webhook = _fields(reply.webhook) if reply.HasField("webhook") else None
        print_json(_fields(reply) | lists | {"leader": reply.leader or None, "journal": journal, "webhook": webhook})
    else:
        _print_status(reply, nodes, journal)
    if not reply.serving:
        raise CommandError(f"not everything is serving: {'; '.join(reply.problems)}. If this lasts, see the logs.")


def _journal(client: "Client") -> dict[str, int] | None:
    """None from a coordinator, or while the store is down: the rest is wanted most just then."""
    from rankband import RankbandError
    from rankband.v1 import audit_pb2 as api

    try:
        return _fields(client.call(api.GetJournalRequest(), api.GetJournalResponse, timeout_s=3))
    except RankbandError:
        return None


def _fields(message: "Message") -> dict[str, Any]:
    # Protobuf's own JSON would quote the counts.
    return {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}


def _print_status(reply: "GetStatusResponse", nodes: list[dict[str, Any]], journal: dict[str, int] | None) -> None:
    from rich.filesize import decimal

    headers = ["NODE", "STATE", "SLOTS", "BANDS", "KEYS", "PROCESS", "REDIS", "DELIVERY LAG", "SNAPSHOT LAG"]
    print_table(headers, map(_row, nodes), right=headers[2:])
    print_line()
    print_line(
        f"{counted(reply.boards, 'board')}, {counted(reply.ladders, 'ladder')}. Leader: {reply.leader or 'none'}."
    )
    if journal:
        kept = format_duration(journal["retention_s"])
        print_line(f"The journal takes about {decimal(journal['size_bytes'])}, and is kept for {kept}.")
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
        twin = sum(other.topic == one.topic for other in reply.ingests) > 1
        name = f"{one.topic}@{one.kafka_cluster_id}" if twin else one.topic
        print_line(f"Topic {name}: lag {one.lag:,}{'' if one.running else ' when last seen'}.{held}")
    if reply.HasField("webhook"):
        print_line(f"The webhook is {reply.webhook.lag_s:,.0f} s behind.")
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
