"""python -m torch_keel: try Keel on a script, check an installation, or replay a snapshot."""

import argparse
import importlib
import sys
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m torch_keel", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    compare = commands.add_parser(
        "compare",
        help="run your script with and without Keel, and compare time and memory",
        usage="%(prog)s [-h] [--runs N] [--json] (SCRIPT | -m MODULE) [ARGS ...]",
        epilog="The script runs several times, so its side effects repeat. The exit status is 1"
        " if it fails under Keel, and 2 after an error.",
        allow_abbrev=False,  # Or a script's own option could be refused as an ambiguous prefix.
    )
    compare.add_argument(
        "--runs", metavar="N", type=int, default=4, help="timed runs of each side (default: 4)"
    )
    compare.add_argument(
        "--json", dest="as_json", action="store_true", help="print the results as JSON"
    )
    compare.add_argument(
        "-m", dest="module", action="store_true", help="run a module, as python -m does"
    )
    compare.add_argument(
        "program",
        metavar="SCRIPT ARGS",
        nargs=argparse.REMAINDER,
        help="the script or module. Everything after it is passed to it unchanged.",
    )
    commands.add_parser(
        "doctor",
        help="check the installation, the GPUs and the settings",
        epilog="It exits with 1 if anything is wrong.",
    )
    commands.add_parser(
        "build",
        help="build and cache a library for the installed PyTorch, if the package has none for it",
        epilog="It needs a C++ compiler and pip, and takes several minutes.",
    )
    replay = commands.add_parser(
        "replay",
        help="run a snapshot's allocations through each strategy, on a simulated GPU",
        epilog="It exits with 1 if the job does not fit under paged, and with 2 after an error.",
    )
    replay.add_argument(
        "snapshot",
        type=Path,
        help="what torch.cuda.memory._dump_snapshot wrote, as it is or compressed with gzip or xz",
    )
    replay.add_argument(
        "--limit", metavar="SIZE", help="the most that may be reserved of each GPU, such as 40GiB"
    )
    replay.add_argument("--json", action="store_true", help="print the results as JSON")
    replay.add_argument(
        "--plot", metavar="FILE", type=Path, help="draw them over time, as .png, .svg or .pdf"
    )
    options = vars(parser.parse_args())
    command = importlib.import_module(f"torch_keel._cli.{options.pop('command')}")
    try:
        return int(command.run(**options))
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
