"""KEEL_ALLOCATOR=paged python tests/python/scenarios --help"""

import importlib
import os
import sys
from pathlib import Path

import pytest


class ImportWithExplainedAsserts:
    """Borrows pytest's import hook, so that a failed assert shows its values."""

    def pytest_cmdline_main(self):
        pytest.register_assert_rewrite("scenarios")
        importlib.import_module("scenarios.runner")
        return 0


# Spawned children inherit the path, and import their functions from the package.
sys.path[0] = str(Path(__file__).resolve().parents[1])
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
pytest.main(["--noconftest", "--capture=no"], plugins=[ImportWithExplainedAsserts()])
sys.exit(importlib.import_module("scenarios.runner").main())
