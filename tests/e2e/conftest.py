"""Fixtures that drive the real command, as a user would."""

import json
import os
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

SCRIPTS = Path(sys.executable).parent
REHEARSED = Path(__file__).parent / "fixtures" / "rehearse"


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked `extended`")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        items[:] = [item for item in items if not item.get_closest_marker("extended")]


def command_environment():
    return {**os.environ, "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}


class Result(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def findings(self):
        return self.json["findings"]


@pytest.fixture
def offramp(tmp_path):
    """offramp("scan", ".", status=1) runs in tmp_path, and checks the exit status if one is given."""

    def run(*arguments, status=None, env=None, cwd=tmp_path, timeout=600, prefix=(), **options):
        done = subprocess.run(
            [*prefix, SCRIPTS / "offramp", *map(str, arguments)],
            cwd=cwd,
            env={**command_environment(), **(env or {})},
            timeout=timeout,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options},
        )
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return Result(done.args, done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def project(tmp_path):
    """project({"a.py": text}) writes tmp_path/project and returns it. Text is dedented; bytes are kept as they are."""

    def write(files, folder="project"):
        root = tmp_path / folder
        for name, contents in files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(textwrap.dedent(contents).lstrip("\n").encode() if isinstance(contents, str) else contents)
        return root

    return write


@pytest.fixture
def rehearse(offramp, tmp_path):
    """rehearse("--to ascend", "python a.py", status=0). A fixture that the command names is copied in first.

    `script` is written to train.py, which is the default command. The result has the `report`.
    """

    def run(flags, command="python train.py", script=None, **options):
        words = command.split() if isinstance(command, str) else command
        for word in words:
            if str(word).endswith(".py") and (REHEARSED / word).exists():
                shutil.copy(REHEARSED / word, tmp_path)
        if script is not None:
            (tmp_path / "train.py").write_text(textwrap.dedent(script).lstrip("\n"))
        result = offramp("rehearse", *flags.split(), "-r", "report", "--", *words, **options)
        file = tmp_path / "report" / "report.json"
        result.report = json.loads(file.read_text()) if file.exists() else None
        return result

    return run


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
