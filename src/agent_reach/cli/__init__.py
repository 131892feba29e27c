"""The `reach` command. Its modules import anything heavy inside their functions, so that `--help` is quick."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from agent_reach.cli import catalog, evaluate, operate, run, tasks
from agent_reach.cli.exits import Exit, exit_for_error
from agent_reach.cli.terminal import line
from agent_reach.shared.contracts.errors import ReachError, Unauthenticated

_SECTIONS: dict[str, Sequence[click.Command]] = {
    "Run": run.COMMANDS,
    "Tasks": tasks.COMMANDS,
    "Catalog": catalog.COMMANDS,
    "Operate": operate.COMMANDS,
    "Evaluate": [evaluate.evaluate],
}
_COMMANDS = [command for section in _SECTIONS.values() for command in section]


class _Reach(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, commands in _SECTIONS.items():
            rows = [(f"{each.name:{width}}", each.get_short_help_str(formatter.width - width - 4)) for each in commands]
            with formatter.section(heading):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        # Caught here, since click gives both the exit code of an error.
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(Exit.INTERRUPTED)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it once more at exit
            sys.exit(Exit.PIPE_CLOSED)


@click.group(cls=_Reach, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="agent-reach-mesh")
def reach() -> None:
    """Agent-Reach: give it a task, and it finds the tool, calls it safely and returns a small result.

    New here? Try `reach demo`. Then `reach up` starts a mesh for the other commands to use.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a result may hold what the terminal's encoding lacks
    try:
        sys.exit(reach(prog_name="reach", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(Exit.USAGE)
    except click.UsageError as error:
        hint = f" (see `{error.ctx.command_path} --help`)" if error.ctx else ""
        _fail(f"{error.format_message().rstrip('.')}{hint}.", Exit.USAGE)
    except click.ClickException as error:
        _fail(error.format_message(), Exit.ERROR)
    except Unauthenticated as error:
        # The gateway's own sentence names an HTTP header, which nobody types here.
        no_key = "This mesh needs an API key or an access token; set REACH_API_KEY."
        _fail(str(error) if os.environ.get("REACH_API_KEY", "").strip() else no_key, Exit.ERROR)
    except ReachError as error:
        _fail(str(error), exit_for_error(error))
    except click.Abort:
        sys.exit(Exit.INTERRUPTED)


def _fail(message: str, code: Exit) -> NoReturn:
    click.echo(f"error: {line(message)}", err=True)
    sys.exit(code)
