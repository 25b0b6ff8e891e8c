"""`rankband coordinator verify`."""

from typing import TYPE_CHECKING, Annotated, Any
from uuid import uuid4

import typer

from rankband_cli.failures import CommandError
from rankband_cli.options.common import DEFAULT_ADDRESS, Address, Json, connect
from rankband_cli.output.places import ladder_fields, ladder_title
from rankband_cli.output.text import counted, print_json, print_line, print_table
from rankband_cli.transfer.progress import progress

if TYPE_CHECKING:
    from rankband.v1 import coordinator_pb2 as api


def verify(
    repair: Annotated[
        bool, typer.Option("--repair", help="Fill wrong bands again, and replace damaged snapshots.")
    ] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Compare the store, the records and the bands, while serving."""
    from rankband.v1 import coordinator_pb2 as api
    from rankband_core.model.keys import SLOTS

    request, shown = api.VerifyRequest(request_id=uuid4().hex, repair=repair), 0
    with connect(address) as client, progress("Verifying", 2 * SLOTS) as advance:
        while not (reply := client.call(request, api.VerifyResponse)).done:
            # Half of the bar is for the slots, and half for the keys.
            done = reply.slots_checked + min(SLOTS * reply.keys_checked // max(reply.keys_total, 1), SLOTS)
            advance(done - shown)
            shown = done
    findings = [
        {
            "kind": api.FindingKind.Name(finding.kind).removeprefix("FINDING_KIND_").lower(),
            "board": finding.ladder.board,
            **ladder_fields(finding.ladder),
            "player": finding.player,
            "node": finding.node,
            "message": finding.message,
            "repaired": finding.repaired,
        }
        for finding in reply.findings
    ]
    if as_json:
        counts = {name: getattr(reply, name) for name in ("slots_checked", "keys_checked", "bands_repaired")}
        print_json({"findings": findings, "truncated": reply.truncated, **counts})
    else:
        _print_findings(reply, findings)
    if left := [finding for finding in reply.findings if not (repair and finding.repaired)]:
        in_bands = (api.FINDING_KIND_GHOST, api.FINDING_KIND_MISSING, api.FINDING_KIND_WRONG_SCORE)
        repairable = any(
            one.kind in in_bands or (one.kind == api.FINDING_KIND_STORE_DIFFERS and not one.player) for one in left
        )
        advice = "Run it with --repair" if repairable and not repair else "See the nodes' logs"
        raise CommandError(f"verify has {counted(len(left), 'finding')}. {advice}.")


def _print_findings(reply: "api.VerifyResponse", findings: list[dict[str, Any]]) -> None:
    if findings:
        rows = [
            [
                one["kind"].replace("_", " "),
                ladder_title(one["board"], one.get("period"), one.get("segment")),
                one["player"],
                one["node"],
                "yes" if one["repaired"] else "no",
                one["message"],
            ]
            for one in findings
        ]
        print_table(["FINDING", "LADDER", "PLAYER", "NODE", "REPAIRED", "DETAILS"], rows)
    if reply.truncated:
        print_line("There is more wrong than is listed.")
    checked = f"Checked {counted(reply.slots_checked, 'slot')} and {counted(reply.keys_checked, 'key')}"
    print_line(f"{checked}." if findings else f"{checked}: the store, the records and the bands agree.")
    if reply.bands_repaired:
        print_line(f"Filled {counted(reply.bands_repaired, 'band')} again from the records.")
