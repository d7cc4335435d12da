"""Checks that C++ includes point down the table of folders in docs/architecture.md.

Within a folder, no files may include each other in a cycle. A header and its source count as one.
Only plugin/compat/ may name PyTorch's private parts.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ("plugin", "ops", "allocator", "runtime")
TORCH_FOLDERS = ("ATen", "c10", "caffe2", "torch")
COMMENTS_AND_STRINGS = re.compile(r'//.*|(?<!#include )"(?:\\.|[^"\\\n])*"')
PRIVATE = re.compile(
    r"""
    \b(?:at|c10|torch)(?:::\w+)*::(?:native|detail|impl|autograd|dynamo|CachingDeviceAllocator)::\w+
    | (?:\.|->|\bat::)_[a-z]\w+(?=\()
    | \b(?:unsafeGet|AutoDispatch|FuncTorch|TORCH_VERSION|KEEL_TORCH_SINCE)\w*
    | \b(?:at|c10)::[\w:]*(?:SubclassLike|HostAllocator|PrimaryContext|Approximate|alloc_cpu)\w*
    | (?:torch/csrc|ATen/native|c10/core/impl)/\S+\.h | \w+_native\.h
    """,
    re.VERBOSE,
)


def ranks() -> dict[Path, int]:
    """Each folder's row, counted from the top. Folders in one row may not include each other."""
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    first_cells = re.findall(rf"(?m)^\| (`(?:{'|'.join(LAYERS)})/[^|]*)\|", page)
    return {
        Path(folder): row
        for row, cell in enumerate(first_cells)
        for folder in re.findall(r"`([^`]*/)`", cell)
    }


def sources() -> Iterator[tuple[Path, str]]:
    for layer in LAYERS:
        for source in sorted((ROOT / layer).rglob("*")):
            if source.suffix in (".h", ".cpp", ".cuh"):
                yield source.relative_to(ROOT), source.read_text(encoding="utf-8")


def includes() -> Iterator[tuple[Path, Path]]:
    for source, text in sources():
        for included in re.findall(r'(?m)^#include ["<](.*)[">]', text):
            yield source, Path(included)


def problems() -> Iterator[str]:
    rank = ranks()
    yield from (
        f"{folder}/ is listed, but missing" for folder in rank if not (ROOT / folder).is_dir()
    )
    for source, text in sources():
        if source.parent != Path("plugin/compat"):
            for name in PRIVATE.findall(COMMENTS_AND_STRINGS.sub("", text)):
                yield f"{source} uses {name}, which belongs in plugin/compat/"
    graph: defaultdict[Path, set[Path]] = defaultdict(set)
    for source, included in includes():
        if source.parent not in rank:
            yield f"{source.parent}/ is not listed"
        elif included.parts[0] in TORCH_FOLDERS and source.parts[0] != "plugin":
            yield f"{source} includes {included}, but only plugin/ may know PyTorch"
        elif included.parent == source.parent:
            if included.stem != source.stem:
                graph[source.with_suffix("")].add(included.with_suffix(""))
        elif included.parent in rank and rank[included.parent] <= rank[source.parent]:
            yield f"{source} includes {included}, whose folder is not below its own"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"These include each other: {', '.join(map(str, error.args[1]))}"


if __name__ == "__main__":
    if found := sorted(set(problems())):
        sys.exit("\n".join(["The code does not follow docs/architecture.md:", *found]))
