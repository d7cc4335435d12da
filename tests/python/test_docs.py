"""What the README and the manual show must run. `.ci/install` runs the README's commands."""

import re
from xml.etree import ElementTree

import pytest
import torch

from support import ROOT, run_python
from torch_keel import fft, signal

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def test_the_readmes_python_runs():
    snippets = re.findall(r"(?s)```python\n(.*?)```", read("README.md"))
    assert snippets
    for snippet in snippets:
        run_python("-c", snippet)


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    prose = re.sub(r"(?s)```.*?```", "", read(page))
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", read(path))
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


def test_the_plot_has_the_current_figures(tmp_path):
    def labels(path):
        return [text.text for text in ElementTree.parse(path).iterfind(".//{*}text")]

    run_python(ROOT / "benchmarks/plot.py", tmp_path / "plot.svg")
    assert labels(ROOT / "docs/benchmarks.svg") == labels(tmp_path / "plot.svg")
