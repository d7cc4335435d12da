"""The published tables are what the generator makes of the published JSON."""

import importlib

from support import ROOT


def test_the_pages_have_the_published_figures(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    publish = importlib.import_module("publish")
    results = publish.load(ROOT / publish.PUBLISHED)
    pages = [(ROOT / page).read_text(encoding="utf-8") for page in publish.PAGES]
    assert any(publish.REGION.search(page) for page in pages)
    for page in pages:
        assert page == publish.fill(page, results), "Run: make bench-docs"
