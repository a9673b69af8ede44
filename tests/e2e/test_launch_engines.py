"""`offramp launch` on the real torchrun, Open MPI and Slurm."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from clusters import FIXTURES, column, environments, eventually, is_running, lines_by_rank, save, table
from conftest import SCRIPTS

AWKWARD = ["${local_rank}", ":", "", "--", "--mca", "a", "b", "$(touch owned)", "[1,2]", "--log", "%41 é"]


def test_ranks_meet_through_torchrun_in_a_rehearsal(rehearse, tmp_path):
    launch = ["offramp", "launch", "--to", "ascend", "--via", "torchrun", "--rank-table", save(tmp_path, table([0, 1]))]
    result = rehearse("--to ascend", [*launch, "--", "python", FIXTURES / "sum_ranks.py", "--log", "-n"], status=0)
    assert lines_by_rank(result.stdout) == {rank: [f"3.0 127.0.0.1 {rank} ['--log', '-n']"] for rank in (0, 1)}


@pytest.fixture
def isolated():
    """Runs a shell script as an ordinary user, in a network that has only loopback: the engines listen everywhere."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(FIXTURES, folder, dirs_exist_ok=True)
        shutil.copy(SCRIPTS / "offramp", folder)
        if os.getuid() == 0:
            shutil.chown(folder, "nobody")
        own_user = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]

        def run(engine, script, *arguments):
            shutil.rmtree(folder / "slurm", ignore_errors=True)
            command = ["unshare", "--net", *own_user, sys.executable, "loopback_only.py", "--ordinary-user"]
            command += ["/bin/sh", "with_slurm.sh"] if engine == "slurm" else []
            variables = {"PATH": f"{folder}:/usr/bin:/bin", "HOME": name, "TMPDIR": name}
            variables["OMPI_MCA_oob_tcp_if_include"] = "lo"
            command += ["/bin/sh", "-c", script, "sh", *arguments]
            return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=90)

        run.folder = folder
        yield run


@pytest.mark.extended
@pytest.mark.parametrize("engine", ["mpirun", "slurm"])
def test_via_an_engine(isolated, engine):
    save(isolated.folder, table([2, 3]))
    launch = f"offramp launch --to ascend --via {engine} --grace 0.2"
    result = isolated(engine, f"{launch} --rank-table table.json --log-dir logs -- env")
    assert result.returncode == 0, result.stderr
    ranks = environments(result.stdout)
    assert column(ranks, "RANK") == column(ranks, "RANK_ID") == column(ranks, "LOCAL_RANK") == ["0", "1"]
    assert column(ranks, "ASCEND_DEVICE_ID") == ["2", "3"]
    assert column(ranks, "MASTER_ADDR") == ["127.0.0.1"] * 2
    assert ranks[0]["MASTER_PORT"] == ranks[1]["MASTER_PORT"]
    assert "\nRANK_ID=1\n" in "\n" + (isolated.folder / "logs/rank-1.log").read_text()

    result = isolated(engine, f"{launch} -n 2 -- printf '<%s>\\n' \"$@\"", *AWKWARD)
    assert lines_by_rank(result.stdout) == {rank: [f"<{word}>" for word in AWKWARD] for rank in (0, 1)}

    result = isolated(engine, f"{launch} -n 3 -- sh stubborn.sh 1")
    assert result.returncode == 7
    assert result.stderr.endswith("[rank 1] out of memory\nofframp: rank 1 failed first, with status 7\n")
    eventually(lambda: not any(map(is_running, (isolated.folder / "pids").read_text().split())))


@pytest.mark.extended
@pytest.mark.parametrize(
    ("engine", "script"),
    [
        ("mpirun", "mpirun --oversubscribe -n 3 offramp launch --to gaudi -- env"),
        ("slurm", "srun -n 3 offramp launch --to gaudi -- env"),
        ("slurm", "srun -n 1 offramp launch --to gaudi -n 3 -- env"),
        ("slurm", "sbatch -Q --wait -n 3 -o out --wrap 'offramp launch --to gaudi -n 3 -- env' && cat out"),
        ("slurm", "offramp launch --to gaudi -n 3 --via slurm --dry-run -- env | sbatch -Q --wait -o out && cat out"),
    ],
)
def test_under_an_engine(isolated, engine, script):
    result = isolated(engine, script)
    assert result.returncode == 0, result.stderr
    ranks = environments(result.stdout)
    assert column(ranks, "RANK") == column(ranks, "HLS_MODULE_ID") == ["0", "1", "2"]
    assert column(ranks, "WORLD_SIZE") == ["3"] * 3
    assert len(set(column(ranks, "MASTER_PORT"))) == 1


@pytest.mark.extended
def test_torchrun_keeps_arguments_and_the_first_failure(rehearse, tmp_path):
    launch = ["offramp", "launch", "--to", "ascend", "--via", "torchrun", "--grace", "0.2", "-n", "2", "--"]
    result = rehearse("--to ascend", [*launch, "printf", r"<%s>\n", *AWKWARD])
    assert lines_by_rank(result.stdout) == {rank: [f"<{word}>" for word in AWKWARD] for rank in (0, 1)}
    result = rehearse("--to ascend", [*launch, "sh", FIXTURES / "stubborn.sh", "1"], status=7)
    assert "[rank 1] out of memory\nofframp: rank 1 failed first, with status 7\n" in result.stderr
    assert not any(map(is_running, (tmp_path / "pids").read_text().split()))
