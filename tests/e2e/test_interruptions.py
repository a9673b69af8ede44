"""A kill at any moment, or a full disk, leaves every file whole: as it was, or as it was meant to become."""

import os
import random
import shutil
import signal
import subprocess
import time
import zipfile

import pytest
from conftest import SCRIPTS
from test_compare import RELEASED
from test_port_command import NEEDS_SUPPORT, SCRIPT, contents

PORT = ["port", "project", "--to", "ascend", "--in-place", "--force"]
SNAPSHOT = ["snapshot", "-o", "project/a.zip", "project/config.yaml"]
SOURCES = {f"part{n % 5}/m{n}.py": (NEEDS_SUPPORT if n % 7 == 0 else SCRIPT) + "pass\n" * 50 for n in range(200)}


def visible(root):
    return {name: data for name, data in contents(root).items() if ".offramp-" not in name}


def killed_runs(arguments, folder, prepare, count):
    """Yields after each run that was killed. Half the kills come once a file has appeared, as writing is brief."""
    choose = random.Random(0)
    prepare()
    start = time.monotonic()
    subprocess.run([SCRIPTS / "offramp", *arguments], cwd=folder, capture_output=True, check=True)
    whole = time.monotonic() - start
    for number in range(count):
        prepare()
        watched = max(folder.glob("project/*/"), default=folder / "project")
        before = watched.stat().st_mtime_ns
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
        with subprocess.Popen([SCRIPTS / "offramp", *arguments], **options) as process:
            while number % 2 and process.poll() is None and watched.stat().st_mtime_ns == before:
                pass
            time.sleep(choose.uniform(0, whole / 20 if number % 2 else whole))
            if process.poll() is None:
                os.killpg(process.pid, choose.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
        yield


def test_a_killed_port_leaves_whole_files_and_can_be_run_again(offramp, project, tmp_path):
    root = project(SOURCES)
    old = contents(root)
    offramp(*PORT, status=0)
    new = contents(root)

    def prepare():
        shutil.rmtree(root)
        project(SOURCES)

    for _ in killed_runs(PORT, tmp_path, prepare, 20):
        now = visible(root)
        assert old.keys() <= now.keys()
        assert [name for name, data in now.items() if data not in (old.get(name), new[name])] == []
        offramp(*PORT, status=0)
        assert visible(root) == new


def test_a_killed_snapshot_leaves_a_whole_pack(project, tmp_path):
    root = project({"config.yaml": "".join(f"key{n}: {n}\n" for n in range(5000))})
    for _ in killed_runs(SNAPSHOT, tmp_path, lambda: shutil.copy(RELEASED, root / "a.zip"), 10):
        assert visible(root).keys() == {"config.yaml", "a.zip"}
        with zipfile.ZipFile(root / "a.zip") as pack:
            assert pack.testzip() is None
            assert (root / "a.zip").read_bytes() == RELEASED.read_bytes() or b"key4999" in pack.read(
                "hyperparameters.json"
            )


# Runs a command while project/ is a small disk with $FREE bytes left, and copies the outcome to after/.
ON_SMALL_DISK = """
mount -t tmpfs -o size=4m none project && cp -r before/. project || exit 99
head -c $(($(df -B1 --output=avail project | tail -1) - FREE)) /dev/zero >project/filler
"$@"; status=$?
rm project/filler; cp -r project after; exit $status
"""


@pytest.mark.parametrize(("arguments", "free"), [(PORT, 0), (PORT, 300_000), (SNAPSHOT, 0), (SNAPSHOT, 4096)])
def test_a_full_disk_changes_nothing(offramp, project, tmp_path, arguments, free):
    private = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"]).returncode != 0:
        pytest.skip("this user may not mount a disk of their own")
    config = "".join(f"key{n}: {n}\n" for n in range(5000))
    before = project({**SOURCES, "config.yaml": config, "a.zip": RELEASED.read_bytes()}, "before")
    (tmp_path / "project").mkdir()
    prefix = [*private, "bash", "-c", ON_SMALL_DISK, "bash"]
    result = offramp(*arguments, prefix=prefix, env={"FREE": str(free)}, status=2)
    assert "No space left on device" in result.stderr.splitlines()[-1]
    assert contents(tmp_path / "after") == contents(before)
