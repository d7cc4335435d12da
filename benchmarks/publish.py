"""Fills the tables of README.md and docs/benchmarks.md, and draws the plot, from the JSON files."""

import argparse
import re
import shutil
import sys
from pathlib import Path

import plot
from measured import Result, Results, load
from tables import REGIONS

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED, PLOT = "benchmarks/results", "docs/benchmarks.svg"
PAGES = ("README.md", "docs/benchmarks.md")
REGION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def fill(page: str, results: Results) -> str:
    return REGION.sub(lambda found: f"{found[1]}\n{REGIONS[found[2]](results)}\n\n{found[3]}", page)


def entries(result: Result) -> set[str]:
    return {f"{name}: {key}" for name, row in result.rows.items() for key in row}


def require_complete(new: Results, published: Results) -> None:
    """A run that was cut short, or that chose some rows or allocators, would drop figures."""
    for name in sorted(new.keys() & published.keys()):
        if lost := sorted(entries(published[name]) - entries(new[name])):
            sys.exit(
                f"{name}.json lacks {len(lost)} published entries, such as {lost[0]!r}. Run all of "
                f"{name}.py, or delete {PUBLISHED}/{name}.json if they are meant to go."
            )


def publish(root: Path, run: Path | None = None) -> None:
    """Nothing is written unless every table can be made."""
    published, new = load(root / PUBLISHED), load(run) if run else {}
    if run and not new:
        sys.exit(f"{run} holds no JSON file. Run: make bench")
    require_complete(new, published)
    results = published | new
    pages = {page: fill((root / page).read_text(encoding="utf-8"), results) for page in PAGES}
    plot.draw(results, root / PLOT)
    for page, text in pages.items():
        (root / page).write_text(text, encoding="utf-8")
    (root / PUBLISHED).mkdir(parents=True, exist_ok=True)
    for path in run.glob("*.json") if run else ():
        shutil.copyfile(path, root / PUBLISHED / path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "run", nargs="?", type=Path, help=f"a folder whose files replace those in {PUBLISHED}"
    )
    publish(ROOT, parser.parse_args().run)


if __name__ == "__main__":
    main()
