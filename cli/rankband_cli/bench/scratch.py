"""A board of the load's own, which is deleted however the load ends."""

import asyncio
import signal
from contextlib import suppress
from uuid import uuid4

from rankband import AsyncClient, RankbandError
from rankband_cli.bench.load import Load, Plan
from rankband_cli.bench.results import Results
from rankband_cli.failures import CommandError
from rankband_cli.output.text import counted, print_note
from rankband_cli.transfer.progress import progress

_DESCRIPTION = "A scratch board of `rankband bench`. Delete it if none is running."


async def on_scratch_board(address: str, plan: Plan) -> tuple[Results, bool]:
    """Also says whether a signal cut it short. No signal interrupts making or deleting the board."""
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    board = f"bench-{uuid4().hex}"
    async with AsyncClient(address, wait_for_service=False) as client:
        try:
            await client.create_board(board, operator="add", description=_DESCRIPTION)
        except RankbandError as error:
            if error.maybe_applied:
                await _delete(client, board)
            raise
        try:
            load = Load(client, board, plan)
            working = asyncio.create_task(_work(load, board, plan))
            waiting = asyncio.create_task(stopping.wait())
            for task in (await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED))[1]:
                task.cancel()
            with suppress(asyncio.CancelledError):
                await working
        finally:
            await _delete(client, board)
    return load.results, working.cancelled()


async def _work(load: Load, board: str, plan: Plan) -> None:
    print_note(f"Filling the scratch board {board} with {counted(plan.players, 'player')}.")
    with progress("Filling", plan.players) as advance:
        await load.fill(advance)
    print_note(f"Measuring for {plan.seconds:g} s.")
    await load.measure()


async def _delete(client: AsyncClient, board: str) -> None:
    try:
        await client.delete_board(board)
    except RankbandError as error:
        if error.reason != "BOARD_NOT_FOUND":
            raise CommandError(
                f"could not delete the scratch board ({error.message}). Run `rankband board delete {board}`."
            ) from None
