"""The `dirinet` command. Each module in `commands` is one subcommand: its function `command`.

Exit status: 0; 1 for a check that does not agree or a run that did not converge; 2 for bad input.
"""

import inspect
import os
import pkgutil
import sys
import warnings
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Annotated, Any, get_args

import typer

import dirinet
from dirinet.cli import commands
from dirinet.cli.guard import guard_command
from dirinet.cli.options import LIMIT_FLAG, assignments, number, parse_reading, reading_flags
from dirinet.cli.output import drop_unwritten_output, progress_shown, tell
from dirinet.core.errors import DirinetError, DirinetWarning
from dirinet.core.limits import limits
from dirinet.core.validate import interval_tails

_FIRST = ["demo", "init", "fit", "query", "report", "check"]


def main(arguments: list[str] | None = None) -> None:
    # Arrow's own allocator reserves a gigabyte of addresses, which fails under a cap on memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        _application(arguments[:1])(arguments, prog_name="dirinet")
    except OSError as error:  # such as a full disk under the text of --help
        drop_unwritten_output()
        tell(f"error: {error}")
        sys.exit(2)


def _application(asked: list[str]) -> typer.Typer:
    """The command line. If a subcommand is `asked` for, only that is loaded, so it starts quickly."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_root)
    names = sorted(module.name for module in pkgutil.iter_modules(commands.__path__))
    names.sort(key=lambda name: _FIRST.index(name) if name in _FIRST else len(_FIRST))
    for name in asked if asked and asked[0] in names else names:
        command = import_module(f"{commands.__name__}.{name}").command
        app.command(name, short_help=command.__doc__.partition(". ")[0])(_wrapped(name, command))
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"dirinet {dirinet.__version__}", flush=True)
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Bayesian learning of Bayesian networks, with an interval on every answer."""


def _wrapped(command_name: str, command: Callable[..., None]) -> Callable[..., None]:
    """`command` with the shared flags, its outputs checked, and errors and notices turned into messages."""
    own = _parameters(command)
    groups = {name: group for name in own if (group := _group_in(own[name]))}
    plain = {name: own[name] for name in own if name not in (*groups, "reading")}
    for group in groups.values():
        plain |= _parameters(group)
    reading = reading_flags(own["reading"].annotation) if "reading" in own else {}
    added = reading | {"limit": LIMIT_FLAG}

    def run(**given: Any) -> None:
        try:
            changed = {k: number(v, "--limit") for k, v in assignments(given.pop("limit"), "--limit").items()}
            guard_command(command_name, plain, {name: given[name] for name in plain})
            interval_tails(given.get("prob", 0.95))
            if "reading" in own:
                given["reading"] = parse_reading(
                    own["reading"].annotation, {name: given.pop(name) for name in reading}
                )
            with limits(**changed), progress_shown(), warnings.catch_warnings():
                warnings.simplefilter("always", DirinetWarning)
                warnings.showwarning = _teller()
                for name, group in groups.items():
                    given[name] = group(**{flag: given.pop(flag) for flag in _parameters(group)})
                command(**given)
        except DirinetError as error:
            tell(f"error: {error}")
            raise typer.Exit(2) from None
        except MemoryError:
            tell("error: There is not enough memory for this. Use fewer draws, cases or arcs.")
            raise typer.Exit(2) from None
        except KeyboardInterrupt:
            tell("Interrupted. No file was left half written.")
            raise typer.Exit(130) from None

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [parameter.replace(kind=keyword) for parameter in plain.values()]
    parameters += [inspect.Parameter(name, keyword, default=None, annotation=a) for name, a in added.items()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__doc__ = command.__doc__
    return run


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def _group_in(parameter: inspect.Parameter) -> Callable[..., Any] | None:
    """A parameter `Annotated` with a function stands for that function's flags, and receives its result."""
    return next(filter(inspect.isfunction, get_args(parameter.annotation)), None)


def _teller() -> Callable[..., None]:
    """A `warnings.showwarning` that says each thing once."""
    said: set[str] = set()

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            tell(f"warning: {message}")

    return show_warning
