"""setuptools' build backend, which also asks for the tools that this machine lacks."""

import os

from setuptools.build_meta import *  # noqa: F403

from build_tools import missing_packages


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:  # type: ignore[no-redef]
    return [] if "KEEL_WHEEL_LIBRARIES" in os.environ else missing_packages()


get_requires_for_build_editable = get_requires_for_build_wheel
