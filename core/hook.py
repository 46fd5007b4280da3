"""Has every install and wheel compile the core."""

import os
import runpy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CoreHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        core = runpy.run_path(str(Path(self.root, "core", "build.py")))
        if version == "editable":
            core["build_in_place"]()
            return
        self.scratch = TemporaryDirectory()  # It goes when the hook does.
        tag = os.environ.get("LOGITRY_WHEEL_TAG") or core["own_tag"]()
        folder = Path(self.scratch.name)
        for library in core["build"](folder, tag, folder / "cache"):
            build_data["force_include"][str(library)] = f"logitry/core/{library.name}"
        # The core knows nothing of Python, so one wheel serves every version.
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")
