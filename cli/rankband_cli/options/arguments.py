"""Lets a negative score, or an id such as -x-, be typed as it is."""

import re
from typing import Any

from typer.core import TyperGroup, TyperOption


class RootGroup(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        command: Any = self
        depth = 0
        while isinstance(command, TyperGroup) and depth < len(args):
            command = command.commands.get(args[depth])
            depth += 1
        if command and not isinstance(command, TyperGroup):
            options = [param for param in command.get_params(ctx) if isinstance(param, TyperOption)]
            takes_value = {
                name: not (option.is_flag or option.count)
                for option in options
                for name in (*option.opts, *option.secondary_opts)
            }
            args = args[:depth] + _options_first(args[depth:], takes_value)
        return super().parse_args(ctx, args)


def _options_first(words: list[str], takes_value: dict[str, bool]) -> list[str]:
    """Put the arguments behind a `--`. A word with two dashes stays an option, so that a misspelt one is caught."""
    options: list[str] = []
    arguments: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            arguments += rest
        elif takes_value.get(word):
            value = next(rest, None)
            if value is None:
                return [*options, word]  # The parser says that the value is missing.
            options += [word, value]
        elif (
            word in takes_value or word.startswith("--") or (re.fullmatch(r"-\w\d+", word) and word[:2] in takes_value)
        ):
            options.append(word)
        else:
            arguments.append(word)
    return [*options, "--", *arguments]
