"""The entry point: help, version, and the exit status and message for each exception."""

import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import Any, NoReturn

import click
import polars as pl

from polars_f1.cli.commands import COMMANDS
from polars_f1.cli.output import write_all
from polars_f1.cli.subcommand import Subcommand
from polars_f1.errors import InputError, QualityError, to_input_error
from polars_f1.io.stores import redact_secrets
from polars_f1.render.formatting import escape_text

EXIT_CHECK_FAILED = 1
EXIT_INVALID_INPUT = 2
EXIT_INTERNAL_ERROR = 70
EXIT_INTERRUPTED = 130
EXIT_TERMINATED = 143
# Polars holds several chunks of a CSV file for each thread. This size saves 160 MB on two threads,
# compared with its default, and is no slower.
CSV_CHUNK_BYTES = 2**19


class CommandGroup(click.Group):
    """Builds only the command that is run, and accepts `worst_slices` for `worst-slices`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return Subcommand(cmd_name, COMMANDS[cmd_name]) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        # By default this signal ends Python at once, and would leave temporary files behind.
        previous_handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(EXIT_TERMINATED))
        ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, previous_handler))
        try:
            return super().invoke(ctx)
        except QualityError as error:
            advice = [f"  {error.advice.in_command}"] if error.advice else []
            _exit_with_message(EXIT_CHECK_FAILED, *error.problem.split("\n"), *advice)
        except (InputError, pl.exceptions.PolarsError) as error:
            input_error = to_input_error(error)
            hint = input_error.advice.in_command if input_error.advice else ""
            _exit_with_message(EXIT_INVALID_INPUT, f"Error: {input_error.problem} {hint}".rstrip())
        except KeyboardInterrupt:
            _exit_with_message(EXIT_INTERRUPTED, "Interrupted.")
        except BrokenPipeError:  # The reader, such as head, closed the pipe.
            pass
        except click.ClickException as error:
            if (redacted := redact_secrets(error.format_message())) != error.format_message():
                _exit_with_message(EXIT_INVALID_INPUT, f"Error: {redacted}")
            raise
        except click.exceptions.Exit:
            raise
        except Exception, pl.exceptions.PanicException:
            # Python's own status for this is 1, which would read as a failed check.
            _exit_with_message(EXIT_INTERNAL_ERROR, *traceback.format_exc().splitlines())


def _exit_with_message(status: int, *lines: str) -> NoReturn:
    with suppress(OSError):  # The exit status must not depend on this write.
        write_all(sys.stderr, redact_secrets("\n".join([*map(escape_text, lines), ""])))
    sys.exit(status)


@click.group(
    "polars-f1",
    cls=CommandGroup,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "token_normalize_func": lambda token: token.replace("_", "-"),
    },
    epilog="""\b
Examples:
  polars-f1 report logs/ y y_hat --by country
  polars-f1 summary logs/ y y_hat --time ts --every 1d --period 7d --format csv
  polars-f1 check logs/ y y_hat --at-least f1_macro=0.8

Exit status: 0 done, 1 a check failed, 2 bad input or usage.""",
)
@click.version_option(package_name="polars-f1", prog_name="polars-f1")
def main() -> None:
    """Evaluate a classifier from its prediction logs.

    SOURCE is a Parquet, Arrow, CSV, TSV or JSON Lines file, or a directory, glob or object-store
    URL of them; the root of a Delta or Iceberg table; or - for standard input. The arguments after
    it name columns. Where each class has a column of its own, write CLASS=COLUMN,CLASS=COLUMN,...
    """
    os.environ.setdefault("POLARS_CSV_CHUNK_SIZE", str(CSV_CHUNK_BYTES))
