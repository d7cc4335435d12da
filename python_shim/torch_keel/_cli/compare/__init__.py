"""python -m torch_keel compare: what would Keel do for this script?

`schedule` orders the runs and `process` makes one. Inside each, `probe` and `transform_profile`
measure. `summary` reduces the runs to figures, with the test in `noise`, and `table` prints them.
"""

import json
import shlex
import signal
import sys
from pathlib import Path

from _torch_keel_autoload import warn_of_misspelt_variables
from torch_keel._cli.compare import process, schedule, summary, table


def _python_arguments(program: list[str], module: bool) -> list[str]:
    if program[:1] == ["--"]:
        program = program[1:]
    if not program:
        raise ValueError("Name a script or a module: python -m torch_keel compare train.py ARGS")
    if module:
        return ["-m", *program]
    if Path(program[0]).name.startswith("python") and not program[0].endswith(".py"):
        raise ValueError(f"Leave out {program[0]}: compare runs the script with {sys.executable}.")
    if not Path(program[0]).exists():
        raise ValueError(f"{program[0]} does not exist. Give a script's path, or -m and a module.")
    return ["--", *program] if program[0].startswith("-") else program


def _check_keel_loads() -> None:
    """Otherwise a wrong setting or a missing library would show as a failure of the script."""
    warn_of_misspelt_variables()  # What the runs print is not shown.
    trial = process.run(["-c", "import torch_keel"], "keel")
    if trial.exit_code:
        cause = trial.stderr_tail.rpartition("\n")[2] or f"Its exit status is {trial.exit_code}."
        raise ValueError(
            f"The script was not run, since Keel does not load:\n    {cause}\n"
            "For a full check, run: python -m torch_keel doctor"
        )


def run(program: list[str], module: bool, runs: int, as_json: bool) -> int:
    """The exit status."""
    try:
        if runs < 1:
            raise ValueError(f"--runs {runs} would time nothing. Give 1 or more.")
        arguments = _python_arguments(program, module)
        # The script has a session of its own, so it stops only if this process lives to stop it.
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda received, _: sys.exit(128 + received))
        turns = schedule.turns(runs)
        print(
            f"This runs `python {shlex.join(arguments)}` up to {len(turns)} times, with and without"
            " Keel.\nWhatever it writes or sends, it does every time. Ctrl-C stops it.",
            file=sys.stderr,
        )
        _check_keel_loads()
        result = summary.summarize(arguments, schedule.execute(arguments, turns))
    except (ValueError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    print(json.dumps(result, indent=2) if as_json else f"\n{table.render(result)}")
    return 1 if result["keel"]["failure"] else 0
