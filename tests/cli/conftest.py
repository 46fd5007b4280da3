import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from logitry.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in a folder that holds the examples, and check its exit status."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def invoke(line, status=0, stdin=None):
        result = CliRunner().invoke(main, shlex.split(line), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def model(run):
    run("fit penguins.csv -f 'sex ~ species + bill_depth_mm + body_mass_g' -o model.json")
    return "model.json"
