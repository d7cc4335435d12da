"""What the README and the manual show must run. `.ci/install` runs the README's commands.

Each `python` block is a whole program, and each `pycon` block a whole doctest. It runs in a
process of its own. A comment on the line before the block may say one of two things:

    <!-- needs: gpu torchrun KEEL_FFT=1 -->    any of a GPU, two ranks, and variables
    <!-- file: examples/poisson.py -->         it is a copy of that file, which another test runs
"""

import os
import re
import sys
from dataclasses import dataclass

import pytest
import torch

from support import ROOT, run_python
from test_distributed import torchrun
from torch_keel import fft, signal

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
SNIPPET = re.compile(
    r"^(?:<!-- (?:needs: (?P<needs>.+)|file: (?P<file>.+)) -->\n)?"
    r"```(?P<language>python|pycon)\n(?P<code>(?s:.*?))^```$",
    re.MULTILINE,
)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", read(page))


def name_of(page):
    return str(page.relative_to(ROOT))


@dataclass(frozen=True)
class Snippet:
    place: str
    language: str
    code: str
    needs: str
    file: str

    def as_parameter(self):
        marks = [pytest.mark.gpu] if "gpu" in self.needs.split() else []
        return pytest.param(self, id=self.place, marks=marks)


def snippets_of(page):
    text = read(page)
    for match in SNIPPET.finditer(text):
        line = text.count("\n", 0, match.start("code"))
        yield Snippet(f"{name_of(page)}:{line}", **match.groupdict(default=""))


SNIPPETS = [snippet for page in PAGES for snippet in snippets_of(page)]


@pytest.mark.parametrize("snippet", [each.as_parameter() for each in SNIPPETS if not each.file])
def test_a_snippet_runs(snippet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # It may write files, and PYTHONPATH may be relative.
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    needs = snippet.needs.split()
    variables = dict(need.split("=", 1) for need in needs if need not in ("gpu", "torchrun"))
    is_doctest = snippet.language == "pycon"
    path = tmp_path / ("snippet.txt" if is_doctest else "snippet.py")
    path.write_text(snippet.code, encoding="utf-8")
    if "torchrun" in needs:
        torchrun(2, path, **variables)
    else:
        run_python(*(["-m", "doctest"] if is_doctest else []), path, **variables)


@pytest.mark.parametrize("snippet", [each.as_parameter() for each in SNIPPETS if each.file])
def test_a_copy_of_an_example_is_current(snippet):
    assert snippet.code == read(snippet.file)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_python_block_is_left_out(page):
    """One that is indented, or has another name for its language, would not be run."""
    fences = re.findall(r"(?i)(?:```|~~~) *py", read(page))
    assert len(fences) == len(list(snippets_of(page)))


def idioms():
    section = read("docs/fft.md").split("## Fused forms")[1].split("\n## ")[0]
    return re.findall(r"(?m)^\| `(.+?)` \| `(.+?)` \|", section)


@pytest.mark.parametrize(("idiom", "fused"), idioms())
def test_a_fused_form_gives_what_its_idiom_does(site, idiom, fused):
    window = torch.hann_window(16, device=site)
    x, k = torch.randn(2, 4, 32, device=site)
    z = torch.stft(x, 16, window=window, return_complex=True)
    names = {"torch": torch, "F": torch.nn.functional, "fft": fft, "signal": signal}
    names |= {name: getattr(torch.fft, name) for name in ("fftshift", "ifftshift")}
    names |= {"x": x, "k": k, "z": z, "n": 32, "w": window, "mel": torch.rand(3, 9, device=site)}
    torch.testing.assert_close(eval(fused, names), eval(idiom, names), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_named_files_exist(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose_of(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose_of(path))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for name in re.findall(
        r"`((?:examples|benchmarks|plugin|ops|allocator|runtime|python_shim|tests|\.ci)/[\w./]*)",
        read(page),
    ):
        assert (ROOT / name).exists(), name


def test_every_example_is_run_by_a_test():
    tests = "".join(map(read, (ROOT / "tests/python").glob("test_*.py")))
    examples = list((ROOT / "examples").glob("*.py"))
    imported = re.findall(r"(?m)^from (\w+) import", "".join(map(read, examples)))
    programs = [path for path in examples if path.stem not in imported]
    assert programs
    assert [p.name for p in programs if not re.search(rf'["/]{p.stem}(\.py)?"', tests)] == []
