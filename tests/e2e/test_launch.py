"""`offramp launch`: variables, output, failures and signals."""

import os
import pty
import shlex
import signal
import subprocess

import pytest
from clusters import FIXTURES, column, environments, eventually, is_running, lines_by_rank, save, table
from conftest import SCRIPTS


@pytest.fixture
def launch(offramp, tmp_path):
    def run(flags, *command, env=None, status=0, **options):
        machine = {"OFFRAMP_ROOT": str(tmp_path), "HOME": str(tmp_path / "home"), **(env or {})}
        result = offramp("launch", *flags.split(), "--", *(command or ["env"]), env=machine, status=status, **options)
        result.ranks = environments(result.stdout or "")
        return result

    return run


@pytest.fixture
def cann(tmp_path):
    script = tmp_path / "usr/local/Ascend/cann/set_env.sh"
    script.parent.mkdir(parents=True)
    script.write_text("echo sourced\nexport ASCEND_HOME_PATH=${BASH_SOURCE[0]%/*} ASCEND_OPP_PATH='a b'\nfalse\n")
    return script


def test_ascend_ranks_without_a_table(launch):
    ranks = launch("--to ascend -n 3", env={"RANK_ID": "9", "RANK_SIZE": "9", "MASTER_ADDR": "127.0.0.2"}).ranks
    assert column(ranks, "RANK") == column(ranks, "LOCAL_RANK") == column(ranks, "ASCEND_DEVICE_ID") == ["0", "1", "2"]
    assert column(ranks, "WORLD_SIZE") == column(ranks, "CM_WORKER_SIZE") == ["3"] * 3
    assert column(ranks, "MASTER_ADDR") == column(ranks, "CM_CHIEF_IP") == ["127.0.0.1"] * 3
    assert column(ranks, "RANK_ID") == column(ranks, "RANK_SIZE") == column(ranks, "RANK_TABLE_FILE") == [None] * 3
    assert len({(rank["MASTER_PORT"], rank["JOB_ID"], rank["CM_CHIEF_PORT"]) for rank in ranks.values()}) == 1


def test_ranks_from_a_table(launch, tmp_path):
    (tmp_path / "link.json").symlink_to(save(tmp_path, table([4, 5])))
    ranks = launch("--to ascend --rank-table link.json", env={"CM_WORKER_SIZE": "8", "JOB_ID": "mine"}).ranks
    assert column(ranks, "RANK_ID") == column(ranks, "LOCAL_RANK") == ["0", "1"]
    assert column(ranks, "ASCEND_DEVICE_ID") == ["4", "5"]
    assert (ranks[1]["RANK_SIZE"], ranks[1]["JOB_ID"]) == ("2", "mine")
    assert ranks[1]["RANK_TABLE_FILE"] == str(tmp_path / "table.json")
    assert "CM_WORKER_SIZE" not in ranks[1]


def test_a_pytorch_script_sees_only_the_devices_of_the_table(launch, tmp_path):
    (tmp_path / "train.py").write_text("import torch\n")
    ranks = launch(f"--to ascend --rank-table {save(tmp_path, table([5, 4]))}", "sh", "-c", "env", "train.py").ranks
    assert column(ranks, "ASCEND_RT_VISIBLE_DEVICES") == ["4,5"] * 2
    assert column(ranks, "LOCAL_RANK") == ["1", "0"]


def test_one_framework_alone(launch):
    assert "RANK" not in launch("--to ascend -n 2 --framework tensorflow").ranks[0]
    assert "CM_CHIEF_IP" not in launch("--to ascend -n 2 --framework pytorch").ranks[0]


def test_gaudi_ranks_get_module_ids(launch):
    assert column(launch("--to gaudi -n 2", env={"HLS_MODULE_ID": "5"}).ranks, "HLS_MODULE_ID") == ["0", "1"]
    ranks = launch("--to gaudi -n 2 --mode lazy", env={"HABANA_VISIBLE_MODULES": "6,3,1"}).ranks
    assert column(ranks, "HLS_MODULE_ID") == ["6", "3"]
    assert (ranks[0]["PT_HPU_LAZY_MODE"], ranks[0].get("JOB_ID")) == ("1", None)
    assert "HLS_MODULE_ID" not in launch("--to gaudi -n 1").ranks[0]


def test_choosing_the_server(launch, tmp_path):
    two = table([0, 1], [0, 1, 2])
    flags = f"--to ascend --rank-table {save(tmp_path, two)}"
    assert list(launch(flags).ranks) == [0, 1]
    ranks = launch(flags + " --server-id 127.0.0.2").ranks
    assert (list(ranks), column(ranks, "LOCAL_RANK")) == ([2, 3, 4], ["0", "1", "2"])
    assert [ranks[4][name] for name in ("WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")] == ["5", "127.0.0.1", "29500"]
    two["server_list"][0]["server_id"] = "127.0.0.3"
    save(tmp_path, two)
    assert "--server-id: 127.0.0.3, 127.0.0.2" in launch(flags, status=2).stderr
    ranks = launch("--to ascend -n 2 --hosts 127.0.0.2,127.0.0.1 --framework tensorflow").ranks
    assert (list(ranks), ranks[2]["CM_CHIEF_IP"], ranks[2]["CM_WORKER_IP"]) == ([2, 3], "127.0.0.2", "127.0.0.1")


def test_nothing_passes_through_a_shell(launch, tmp_path, cann):
    contents = table([0])
    contents["server_list"][0]["server_id"] = "$(touch owned)"
    words = ["$(touch owned)", "a b", "", "[1,2]", "*", "--", "it's", "%%", "-n"]
    flags = f"--to ascend --rank-table {save(tmp_path, contents, '`touch${IFS}owned`.json')}"
    expected = [f"<{word}>" for word in words]
    assert lines_by_rank(launch(flags, "printf", r"<%s>\n", *words).stdout) == {0: expected}
    script = launch(flags + " --dry-run", "printf", r"<%s>\n", *words).stdout
    assert subprocess.check_output(["bash", "-c", script], cwd=tmp_path, text=True).splitlines()[1:] == expected
    assert not (tmp_path / "owned").exists()


def test_cann_is_sourced_when_needed(launch, cann):
    result = launch("--to ascend -n 2", env={"TFPLUGIN_INSTALL_PATH": "/adapter", "PYTHONPATH": "/mine"})
    assert column(result.ranks, "ASCEND_HOME_PATH") == [str(cann.parent)] * 2
    assert (result.ranks[0]["PYTHONPATH"], result.stderr) == ("/adapter:/mine", "sourced\n")
    assert launch("--to ascend -n 1", env={"ASCEND_HOME_PATH": "/x", "ASCEND_OPP_PATH": "/x/opp"}).stderr == ""
    assert launch("--to gaudi -n 1").stderr == ""
    cann.write_text("exit 3\n")
    assert "could not source" in launch("--to ascend -n 1", status=2).stderr


@pytest.mark.parametrize("flags", ["", "--via mpirun", "--server-id 127.0.0.3 --master-addr 127.0.0.2"])
def test_a_rehearsal_stays_on_this_machine_and_sources_nothing(rehearse, tmp_path, cann, flags):
    contents = table([0], [0], [0])
    contents["server_list"][0]["server_id"] = "127.0.0.9"
    command = f"offramp launch --to ascend --rank-table {save(tmp_path, contents)} --set-env {cann} {flags} -- env"
    result = rehearse("--to ascend", command, env={"MASTER_ADDR": "127.0.0.2"})
    ranks = environments(result.stdout)
    assert list(ranks) == ([2] if "--server-id" in flags else [0, 1, 2])
    assert set(column(ranks, "MASTER_ADDR")) == {"127.0.0.1"}
    assert "sourced" not in result.stderr


MPI = {
    f"OMPI_COMM_WORLD_{name}": value
    for name, value in {"RANK": "3", "LOCAL_RANK": "1", "SIZE": "4", "LOCAL_SIZE": "2"}.items()
}
STEP = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_NODEID": "1", "SLURM_STEP_NODELIST": "127.0.0.[5-6]"}


def slurm(rank, local_rank, size, per_node):
    names = ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS", "SLURM_STEP_TASKS_PER_NODE")
    return {**STEP, **dict(zip(names, map(str, (rank, local_rank, size, per_node))))}


@pytest.mark.parametrize(
    ("flags", "variables", "ranks", "size", "master"),
    [
        ("--master-addr 127.0.0.4", MPI, [3], "4", "127.0.0.4"),
        ("--rank-table table.json", MPI, [3], "4", "127.0.0.1"),
        ("-n 2", slurm(3, 1, 4, "2(x2)"), [3], "4", "127.0.0.5"),
        ("-n 2", slurm(1, 0, 2, "1(x2)"), [2, 3], "4", "127.0.0.5"),
        ("-n 2", {**slurm(0, 0, 2, "2"), "SLURM_STEP_ID": ""}, [0, 1], "2", "127.0.0.1"),
        ("", {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.6"}, [1], "2", "127.0.0.6"),
        ("-n 2", {"RANK": "8", "LOCAL_RANK": "0", "WORLD_SIZE": "9"}, [0, 1], "2", "127.0.0.1"),
    ],
)
def test_the_rank_comes_from_the_engine(launch, tmp_path, flags, variables, ranks, size, master):
    save(tmp_path, table([0, 1], [0, 1]))
    found = launch(f"--to ascend {flags}", env=variables).ranks
    assert (list(found), found[ranks[-1]]["LOCAL_RANK"]) == (ranks, "1")
    assert (found[ranks[0]]["WORLD_SIZE"], found[ranks[0]]["MASTER_ADDR"]) == (size, master)


@pytest.mark.parametrize(
    ("engine", "start"),
    [
        ("torchrun", "torchrun --nnodes=2 --node_rank=0 --nproc_per_node=2 --master_addr=127.0.0.1"),
        ("mpirun", "mpirun -n 3 --host 127.0.0.1:2,127.0.0.2:1"),
        ("slurm", "srun --ntasks=3 --distribution=arbitrary --nodelist=127.0.0.1,127.0.0.1,127.0.0.2"),
    ],
)
def test_dry_run_of_an_engine(launch, tmp_path, engine, start):
    flags = f"--to ascend --rank-table {save(tmp_path, table([0, 1], [0]))} --via {engine} --dry-run"
    *header, command = launch(flags, "touch", "a b").stdout.splitlines()
    assert command.startswith(start)
    assert shlex.split(command)[-3:] == ["--", "touch", "a b"]
    assert ("#SBATCH --nodes=2" in header) == (engine == "slurm")
    assert not (tmp_path / "a b").exists()


@pytest.mark.parametrize(
    ("flags", "variables", "cause"),
    [
        ("--to ascend", {}, "give -n N or --rank-table"),
        ("--to portable -n 2", {}, "one chip"),
        ("--to gaudi -n 9", {}, "at most 8"),
        ("--to ascend --chip 910 -n 3", {}, "not 3"),
        ("--to gaudi --rank-table table.json", {}, "needs --to ascend"),
        ("--to ascend --rank-table table.json", {}, "table.json:4: server_count"),
        ("--to ascend -n 3", {"ASCEND_RT_VISIBLE_DEVICES": "0,1"}, "leaves 2 devices"),
        ("--to ascend -n 2", {"ASCEND_RT_VISIBLE_DEVICES": "1,0"}, "ascending"),
        ("--to ascend -n 2", {"MASTER_PORT": "http"}, "not a port"),
        ("--to ascend -n 2 --chip a3 --framework tensorflow", {}, "needs --rank-table"),
        ("--to ascend -n 2 --hosts=-oProxy --via mpirun --dry-run", {}, "not a host name"),
        ("--to ascend -n 3", MPI, "does not fit -n 3"),
        ("--to ascend", MPI, "--master-addr"),
        ("--to ascend -n 2 --log-dir table.json", {}, "cannot create"),
    ],
)
def test_bad_usage_starts_nothing(launch, tmp_path, flags, variables, cause):
    save(tmp_path, {**table([0]), "server_count": "2"})
    [line] = launch(flags, "touch", "started", env=variables, status=2).stderr.splitlines()
    assert cause in line
    assert not (tmp_path / "started").exists()


def test_a_missing_command(launch):
    assert (
        launch("--to gaudi -n 2", "absent", status=2).stderr
        == "offramp: cannot run absent: No such file or directory\n"
    )


def test_output_is_tagged_in_whole_lines_and_logged(launch, tmp_path):
    script = 'cat; printf half; sleep 0.1; echo " line"; seq 20000; echo oops >&2; printf end'
    result = launch("--to gaudi -n 3 --log-dir logs", "sh", "-c", script, input="typed\n")
    lines = ["half line", *map(str, range(1, 20001)), "end"]
    assert lines_by_rank(result.stdout) == {0: ["typed", *lines], 1: lines, 2: lines}
    assert lines_by_rank(result.stderr) == {rank: ["oops"] for rank in range(3)}
    log = (tmp_path / "logs/rank-2.log").read_text()
    assert log.replace("oops\n", "") == "\n".join(lines) != log


def started(tmp_path):
    file = tmp_path / "pids"
    return file.read_text().split() if file.exists() else []


def test_a_failure_stops_every_process_and_is_shown_last(launch, tmp_path):
    result = launch("--to ascend -n 3 --grace 0.2", "sh", FIXTURES / "stubborn.sh", "1", status=7)
    assert result.stderr.endswith("rank 1:\n[rank 1] out of memory\nofframp: rank 1 failed first, with status 7\n")
    assert [is_running(process) for process in started(tmp_path)] == [False] * 9


def test_a_rank_killed_by_a_signal(launch):
    result = launch("--to ascend -n 2", "sh", "-c", '[ "$RANK" = 0 ] && exec sleep 600; kill -KILL $$', status=137)
    assert result.stderr == "offramp: rank 1 failed first, with status 137 (signal 9: Killed)\n"


def test_what_a_finished_rank_left_running_is_stopped(launch, tmp_path):
    launch("--to ascend -n 1", "sh", "-c", "setsid sleep 600 & echo $! >pids")
    assert [is_running(process) for process in started(tmp_path)] == [False]


STUBBORN = [
    SCRIPTS / "offramp",
    *["launch", "--to", "gaudi", "-n", "2", "--grace", "0.2", "--", "sh"],
    FIXTURES / "stubborn.sh",
    "none",
]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_process(tmp_path, send, number):
    with subprocess.Popen(STUBBORN, cwd=tmp_path, start_new_session=True) as launcher:
        eventually(lambda: len(started(tmp_path)) == 6)
        send(launcher.pid, number)
    assert launcher.returncode == (-number if number == signal.SIGKILL else 128 + number)
    eventually(lambda: not any(map(is_running, started(tmp_path))))


def test_a_terminal_reaches_rank_0_and_ctrl_c_arrives_once(tmp_path):
    keyboard, terminal = pty.openpty()
    script = """trap 'echo $RANK >>interrupted' INT; read word; echo $$ $word >>pids; while :; do sleep 0.05; done"""
    command = [
        "setsid",
        "--ctty",
        "--wait",
        SCRIPTS / "offramp",
        *["launch", "--to", "gaudi", "-n", "2", "--grace", "1", "--", "sh", "-c"],
    ]
    with subprocess.Popen([*command, script], cwd=tmp_path, stdin=terminal) as launcher:
        os.write(keyboard, b"typed\n")
        eventually(lambda: len(started(tmp_path)) == 3)
        os.write(keyboard, b"\x03")
    for end in (keyboard, terminal):
        os.close(end)
    assert launcher.returncode == 130
    assert "typed" in started(tmp_path)
    assert sorted((tmp_path / "interrupted").read_text().split()) == ["0", "1"]


def test_a_reader_that_stalls_does_not_delay_the_stop(tmp_path):
    script = 'echo $$ >>pids; [ "$RANK" = 0 ] && exec yes; sleep 0.3; exit 4'
    command = [SCRIPTS / "offramp", *["launch", "--to", "gaudi", "-n", "2", "--", "sh", "-c"], script]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as launcher:
        eventually(lambda: len(started(tmp_path)) == 2 and not any(map(is_running, started(tmp_path))))
    assert launcher.returncode == 4
