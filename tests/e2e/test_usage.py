"""Help, hints after a mistake, shell completion and `python -m offramp`."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time

import pytest
from conftest import command_environment

SHELL_ENV = {**command_environment(), "TERM": "dumb"}


def commands_in(help_text):
    return re.findall(r"^  (\S+)", help_text.partition("Commands:\n")[2].partition("\n\n")[0], re.MULTILINE)


def test_no_arguments_show_the_first_steps(offramp):
    text = offramp(status=2).stderr
    assert "offramp scan my-project" in text
    assert text == offramp("--help", status=0).stdout == offramp("help", status=0).stdout


def test_each_command_has_an_example_with_its_real_flags(offramp):
    commands = [[name] for name in commands_in(offramp("--help").stdout)]
    assert ["scan"] in commands
    for command in commands:
        text = offramp("help", *command, status=0).stdout
        commands += [[*command, name] for name in commands_in(text)]
        flags, example = text.split("\nExample: ")
        assert " ".join(command) in example and example.endswith("\n")
        for flag in re.findall(r" (--?\w[\w-]*)", example.partition(command[0])[2].partition(" -- ")[0]):
            assert flag in flags or commands_in(text)
    assert ["ranktable", "check"] in commands


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("scna .", "there is no command `scna`; did you mean scan?"),
        ("convert .", "choose from compare, "),
        ("ranktable chek a.json", "did you mean check?"),
        ("ranktable", "`offramp ranktable` needs a command; choose from new, check"),
        ("scan . --too ascend", "`offramp scan` has no flag --too; did you mean --to?"),
        ("port . --to ascend --inplace", "did you mean --in-place?"),
        ("snapshot --ouput=a.zip", "has no flag --ouput; did you mean --output?"),
        ("--verison", "did you mean --version?"),
        ("--to ascend scan .", "put it after the command's name"),
        ("rehearse --to ascend --lr 1 -- python train.py", "has no flag --lr; see `offramp rehearse --help`"),
        ("scan . --to acsend", "--to acsend is unknown; did you mean ascend?"),
        ("scan . --to tpu", "choose from ascend, gaudi, portable"),
        ("scan . --to gaudi --mode lasy", "did you mean lazy?"),
        ("scan . --to ASCEND --format jsno", "--format jsno is unknown; did you mean json?"),
        ("completion csh", "did you mean zsh?"),
        ("explain devise-setting", "try device-setting"),
        ("scan a b", "`b` is one argument too many"),
        ("rehearse --to ascend", "COMMAND is required; see `offramp rehearse --help`"),
        ("scan --\x1b[2J", "has no flag --\\x1b[2J"),
    ],
)
def test_a_mistake_gets_one_line_with_a_hint(offramp, typed, hint):
    (line,) = offramp(*typed.split(), status=2).stderr.splitlines()
    assert hint in line


def test_python_m_is_the_same_program(offramp, tmp_path):
    def module(*arguments):
        command = [sys.executable, "-m", "offramp", *arguments]
        return subprocess.run(command, cwd=tmp_path, env={"PATH": os.defpath}, capture_output=True, text=True)

    assert module("--version").stdout == offramp("--version").stdout
    assert module("scna").returncode == 2
    status = module("launch", "--to", "gaudi", "-n", "1", "--", "grep", "SigIgn", "/proc/self/status").stdout
    assert not int(status.split()[-1], 16) & 1 << signal.SIGPIPE - 1


def test_completion_offers_the_real_flags_and_values(offramp):
    def offered(line):
        return [row.split("\t")[0] for row in offramp("complete", "--", *line.split(" "), status=0).stdout.splitlines()]

    assert offered("") == commands_in(offramp("--help").stdout)
    assert set(offered("port -")) == set(re.findall(r"(?:^  |,)(--?[\w-]+)", offramp("port", "-h").stdout, re.M))
    assert offered("scan . --to ") == ["ascend", "gaudi", "portable"]
    assert offered("ranktable check --format=s") == ["--format=sarif"]
    assert "device-setting" in offered("explain dev")
    assert offered("scan ") == offered("port -o ") == []


SHELLS = {
    "bash": ("bash --norc", "source /usr/share/bash-completion/bash_completion; source <(offramp completion bash)"),
    "zsh": ("zsh -f", "autoload compinit; compinit -uD; source <(offramp completion zsh)"),
    "fish": ("fish --no-config", "offramp completion fish | source"),
}
COMPLETED = {
    "rehe\t--to ga\t": "rehearse --to gaudi",
    "scan --chip=9\t5\t": "scan --chip=950",
    "scan my_tr\t": "scan my_training.py",
    "snapshot -o my_tr\t": "snapshot -o my_training.py",
    "run -- offram\t": "run -- offramp",
}


@pytest.mark.extended
@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(tmp_path, shell):
    program, set_up = SHELLS[shell]
    (tmp_path / "my_training.py").touch()
    lines = tmp_path / "lines"
    lines.touch()
    keys, terminal = os.openpty()
    env = {**SHELL_ENV, "HOME": str(tmp_path), "TERM": "xterm"}
    command = ["setsid", "--ctty", *shlex.split(program)]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, cwd=tmp_path, env=env) as process:
        os.set_blocking(keys, False)
        # Ctrl-A goes to the line's start, to make it an `echo` once it is complete.
        for count, line in enumerate([f"{set_up}; echo", *(f"offramp {typed}\x01echo \x05" for typed in COMPLETED)]):
            os.write(keys, f"{line} >>lines\r".encode())
            for _ in range(600):
                time.sleep(0.1)
                with open(keys, "rb", closefd=False) as screen:
                    screen.read()
                if lines.read_text().count("\n") > count:
                    break
        process.kill()
    assert lines.read_text().splitlines()[1:] == [f"offramp {line}" for line in COMPLETED.values()]
