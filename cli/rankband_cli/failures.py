"""Turns any failure into one line that names the cause and what to do."""

from typing import Any

import typer

_ADVICE = {
    "UNREACHABLE": "Start Rankband with `rankband up`, or set --address or RANKBAND_ADDRESS.",
    "CONNECTION_LOST": "Check the address, and `rankband status`.",
    "DEADLINE_EXCEEDED": "Check `rankband status`, then try again.",
    "NOT_READY": "Check `rankband status`, then try again.",
    "OUTCOME_UNKNOWN": "Check `rankband status`, then try again.",
    "OVERLOADED": "Try again in a moment.",
    "RATE_LIMITED": "Slow down, or raise the service's rate limit.",
    "BOARD_NOT_FOUND": "See `rankband board list`, or make it with `rankband board create`.",
    "BOARD_EXISTS": "Choose another name, or see it with `rankband board show`.",
    "EVENT_NOT_FOUND": "See the events with `rankband history`.",
    "EVENT_ID_REUSED": "Nothing was changed; give each event an id of its own.",
    "SEGMENT_NOT_FOUND": "Check its spelling, or declare a segment that may stay empty on the board.",
    "PLAYER_ERASED": "Only later events count.",
    "NODE_NOT_FOUND": "See the nodes with `rankband status`.",
    "INVALID_FIELD": "Correct it and try again.",
    "SCORE_OVERFLOW": "Nothing was changed; submit a smaller amount.",
    "PERIOD_CLOSED": "See `rankband periods`.",
    "PERIOD_NOT_FINAL": "See when it closes with `rankband periods`, or its ranks so far with `rankband top`.",
    "PERIOD_EXPIRED": "See those that are kept with `rankband periods`.",
    "BAD_SIGNATURE": "Give --signing-key the private key of one that `rankband board show` lists.",
    "QUARANTINE_FULL": "Make room with `rankband quarantine approve` or `reject`.",
    "CONDITION_FAILED": "Nothing was changed.",
    "NOT_STARTED": "The last round is `--period previous`.",
    "NOT_JOINED": "Enter them with `rankband join`.",
    "TOURNAMENT_FULL": "Raise the cap with `rankband board update --max-entrants`.",
    "NO_ATTEMPTS_LEFT": "Give them more with `rankband grant`.",
    "UNAUTHENTICATED": "Set RANKBAND_TOKEN to a valid token.",
    "PERMISSION_DENIED": "Set RANKBAND_TOKEN to a token that allows this.",
    "UNIMPLEMENTED": "Check that the address is that of a Rankband router.",
    "INTERNAL": "See the service's log.",
}


class CommandError(Exception):
    """A command cannot go on. The message names the cause and what to do."""


def explain(error: Exception) -> str:
    if isinstance(error, CommandError):
        return str(error)
    if isinstance(error, typer.TyperException):
        context = getattr(error, "ctx", None)
        message = " ".join(error.format_message().split())
        if context and _changes_what_is_fixed(context, getattr(error, "option_name", ""), message):
            return "that is fixed at creation. Make a copy that differs: `rankband board clone BOARD NEW --scores`."
        return _sentences(message, f"See `{context.command_path if context else 'rankband'} --help`.")
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    if isinstance(error, UnicodeEncodeError):
        return f"{error.object!r} is not valid {error.encoding} text. Check the terminal's encoding."

    from rankband import RankbandError
    from rankband_core.errors import Failure, Misconfigured

    if isinstance(error, RankbandError):
        return _sentences(error.message, _ADVICE.get(error.reason, ""))
    if isinstance(error, ValueError | Failure | Misconfigured):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}. Set RANKBAND_TRACEBACK=1 to see where."


def _changes_what_is_fixed(context: Any, option: str, message: str) -> bool:
    if context.command_path == "rankband board":
        return "'rename'" in message
    if context.command_path != "rankband board update":
        return False
    create = context.parent.command.commands["create"]
    return option == "--name" or any(option in (*param.opts, *param.secondary_opts) for param in create.params)


def _sentences(cause: str, advice: str) -> str:
    return f"{cause}{'' if cause.endswith(('.', '?', '?)')) else '.'} {advice}".rstrip()
