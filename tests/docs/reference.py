"""`make reference`: writes the generated parts of docs/reference from help texts, docstrings and the protos."""

import importlib
import inspect
import re
from typing import get_args, get_origin

import msgspec
import typer

import rankband
from rankband_cli.main import app
from rankband_core.server.method_table import policy_of
from rankband_router.http.routes import ROUTES
from tests.docs.examples import ROOT

FOLDER = ROOT / "docs/reference"
_GENERATED = re.compile(r"(<!--generated:(\w+)-->\n).*?(<!--end-->)", re.DOTALL)
_EXPLAINED_ONCE = ("--address", "--json")
# The manual's other pages say all that their help does after its first paragraph.
_IN_THE_GUIDES = ("board clone", "season close", "import", "coordinator split", "backup", "restore")


def commands(command=None, path="", explained=None):
    """An option is explained where it first appears, and only named after that."""
    command, explained = command or typer.main.get_command(app), set() if explained is None else explained
    if hasattr(command, "commands"):
        for name, inner in command.commands.items():
            yield from commands(inner, f"{path} {name}".strip(), explained)
        return
    options = [one for one in command.params if one.param_type_name == "option" and one.opts[0] not in _EXPLAINED_ONCE]
    arguments = [one.metavar or one.name.upper() for one in command.params if one.param_type_name == "argument"]
    new = [one for one in options if (one.opts[0], one.help) not in explained]
    explained.update((one.opts[0], one.help) for one in new)
    again = _named([one.opts[0] for one in options if one not in new], path)
    yield f"### `{' '.join([path, *arguments])}`\n"
    summary = _prose(command.help.split("\n\n")[0] if path in _IN_THE_GUIDES else command.help)
    yield summary + (f" It takes {_listed(again + ['these:'] * bool(new))}{'.' * (not new)}\n" if again else "\n")
    yield from (f"- {_option(one)}" for one in new)
    yield from [""] * bool(new)


def _named(names, path):
    if path == "board clone":
        return ["the options of `board create`"]
    text = ", ".join(f"`{name}`" for name in names).replace("`--window`, `--period`, `--segment`", "a ladder")
    return text.split(", ") if text else []


def _listed(items):
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _option(option):
    choices = re.findall(r"'(.*?)'", "".join(re.findall(r"Literal\[.*?\]", str(option.type_descriptor.annotation))))
    value = option.metavar or "|".join(choices)
    name = f"{'/'.join([*option.opts, *option.secondary_opts])} {value}".strip()
    default = f" (`{option.default}`)" if option.default else ""
    return f"`{name}`{default}: {_prose(option.help)}"


def calls():
    for name, call in inspect.getmembers(rankband.AsyncClient, inspect.isfunction):
        if not name.startswith("_"):
            yield _function(name, call)


def functions():
    for name in rankband.__all__:
        if inspect.isfunction(function := getattr(rankband, name)):
            yield _function(name, function)


def keywords():
    found = inspect.getmembers(rankband.AsyncClient, inspect.isfunction)
    spread = (one for _, call in found for one in inspect.signature(call).parameters.values())
    kinds = {one.name: get_args(one.annotation)[0] for one in spread if get_origin(one.annotation) and _is_spread(one)}
    for name, kind in sorted(kinds.items()):
        yield f"- `**{name}`: {_prose(kind.__doc__)} Keywords: {', '.join(f'`{key}`' for key in kind.__annotations__)}."


def _is_spread(parameter):
    return parameter.kind is parameter.VAR_KEYWORD


def _function(name, function):
    shown = [
        f"**{one.name}" if _is_spread(one) else one.name if one.default is one.empty else f"{one.name}="
        for one in inspect.signature(function).parameters.values()
        if one.name not in ("self", "timeout_s")
    ]
    summary = inspect.getdoc(function).split("\n\n")[0]
    return f"- `{name}({', '.join(shown)})`: {_prose(summary)}"


def methods():
    for path in sorted((ROOT / "protos/rankband/v1").glob("*.proto")):
        for comment, kind, name in re.findall(r"((?: *//.*\n)+) *(service|rpc) (\w+)", path.read_text()):
            summary = _prose(comment.replace("//", "")).partition(". ")[0].rstrip(".") + "."
            if kind == "service":
                service = importlib.import_module(f"rankband.v1.{path.stem}_pb2").DESCRIPTOR.services_by_name[name]
                yield f"\n### {name}\n"
                if name == "CoordinatorService":
                    yield _cluster_methods(service)
                    break
            else:
                yield f"- `{name}` ({policy_of(service.methods_by_name[name]).access.scope.word}): {summary}"


def _cluster_methods(service):
    """The command line's reference explains each."""
    [scope] = {policy_of(method).access.scope.word for method in service.methods}
    names = ", ".join(f"`{method.name}`" for method in service.methods)
    return f"{names} ({scope}): These do the work of the [cluster's commands](cli.md#status)."


def paths():
    for route in ROUTES:
        names = ", ".join(f"`{field.name}`" for field in msgspec.structs.fields(route.query))
        yield f"- `{route.path}`: {_prose(route.read.__doc__)}" + f" Takes {names}." * bool(names)


def _prose(text):
    return " ".join(text.split())


def regenerated(text):
    parts = {part.__name__: part for part in (commands, calls, functions, keywords, methods, paths)}
    return _GENERATED.sub(lambda found: found[1] + "\n".join(parts[found[2]]()).rstrip() + "\n" + found[3], text)


if __name__ == "__main__":
    for page in FOLDER.glob("*.md"):
        page.write_text(regenerated(page.read_text()))
