"""The published tables and plot are what the generator makes of the published JSON."""

import importlib
from xml.etree import ElementTree

import pytest

from support import ROOT


@pytest.fixture
def publish(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("publish")


@pytest.fixture
def results(publish):
    return publish.load(ROOT / publish.PUBLISHED)


@pytest.fixture
def pages(publish):
    return [(ROOT / page).read_text(encoding="utf-8") for page in publish.PAGES]


def test_the_pages_have_the_published_figures(publish, results, pages):
    for page in pages:
        assert page == publish.fill(page, results), "Run: make bench-docs"


def test_every_region_is_shown_once(publish, pages):
    shown = [found[2] for page in pages for found in publish.REGION.finditer(page)]
    assert sorted(shown) == sorted(publish.REGIONS)


def test_the_plot_has_the_published_figures(publish, results, tmp_path):
    """Its text is compared, since its layout depends on Matplotlib's version."""

    def labels(path):
        return [text.text for text in ElementTree.parse(path).iterfind(".//{*}text")]

    publish.plot.draw(results, tmp_path / "plot.svg")
    assert labels(ROOT / publish.PLOT) == labels(tmp_path / "plot.svg"), "Run: make bench-docs"
