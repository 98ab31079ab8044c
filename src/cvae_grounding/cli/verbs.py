"""Makes a verb's options and help from a function's signature and docstring.

The verb `join` is the name `join` in the module `cli/join.py`, defined there or imported:

    def join(parts: list[Path], *, output: Path, overwrite: bool = False) -> str:
        '''Join feature stores.

        Args:
            parts: The stores, which stay as they are.
            ...
        '''

- Parameters before the `*` are positional, and those after it are `--flags`. Either kind is
  required unless it has a default.
- A `bool` is a switch that takes no value. A `list` or `Sequence` takes one value or more. A
  `Literal` is a choice. A `str` is taken as typed, never as YAML.
- `Annotated[T, {...}]` gives further keywords to `add_argument`, such as
  `{"nargs": "?", "const": X}` for a flag whose value may be left out.
- What the function returns is printed, unless it is None. It raises `InputError` for bad input.
- In place of a function, a dict of functions by name makes subcommands, as in `score captions`.

`--help` imports the module, so a verb that needs torch imports it inside its function.
"""

import inspect
from argparse import HelpFormatter
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NoReturn, Union, get_args, get_origin, get_type_hints

import docstring_parser
from jsonargparse import ArgumentParser

from cvae_grounding.core.errors import InputError

Verb = Callable[..., object]


class _Parser(ArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        cause = " ".join(message.split()).rstrip(".")
        raise InputError(f"{cause}. `{self.prog} --help` lists the options.")


def run(verb: Verb | Mapping[str, Verb], command: str, args: Sequence[str]) -> None:
    """Call `verb` with the options in `args`. `command` is what the user typed before them."""
    if isinstance(verb, Mapping):
        name = args[0] if args else ""
        if name in verb:
            run(verb[name], f"{command} {name}", args[1:])
        elif name in ("-h", "--help"):
            print(f"usage: {command} {{{','.join(verb)}}} [options]\n")
            for name, function in verb.items():
                print(f"  {name:<13}{_docstring(function).short_description}")
        else:
            raise InputError(f"`{command}` must be followed by one of: {', '.join(verb)}.")
    elif (result := verb(**_parser(verb, command).parse_args(args).as_dict())) is not None:
        print(result)


def _docstring(function: Verb) -> docstring_parser.Docstring:
    return docstring_parser.parse(function.__doc__ or "", docstring_parser.DocstringStyle.GOOGLE)


def _parser(function: Verb, command: str) -> ArgumentParser:
    docstring, hints = _docstring(function), get_type_hints(function, include_extras=True)
    helps = {entry.arg_name: entry.description or "" for entry in docstring.params}
    parser = _Parser(prog=command, description=docstring.description, formatter_class=HelpFormatter)
    for name, parameter in inspect.signature(function).parameters.items():
        keywords = _keywords(hints[name])
        keywords["help"] = helps.get(name, "").replace("%", "%%")
        required = parameter.default is parameter.empty
        if not required:
            keywords["default"] = parameter.default
            if parameter.default not in (None, False, ()):
                keywords["help"] += " (default: %(default)s)"
        if parameter.kind is parameter.KEYWORD_ONLY:
            parser.add_argument(f"--{name}", required=required, **keywords)
        else:
            parser.add_argument(name, **(keywords if required else {"nargs": "?"} | keywords))
    return parser


def _keywords(hint: Any) -> dict[str, Any]:
    """The keywords of `add_argument` for a type hint."""
    origin, members = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _keywords(members[0]) | members[1]
    if origin in (Union, UnionType):  # None is only ever a default, and `str | Path` is a path
        return _keywords([member for member in members if member is not NoneType][-1])
    if origin in (list, Sequence):
        return _keywords(members[0]) | {"nargs": "+"}
    if origin is Literal:
        return {"choices": members}
    return {"action": "store_true"} if hint is bool else {"type": hint}
