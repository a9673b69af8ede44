"""`offramp doctor`, on faked installations."""

import json
import shutil
import subprocess
import sys

import pytest

CANN = "usr/local/Ascend/cann"
KERNELS = f"{CANN}/opp/built-in/op_impl/ai_core/tbe/kernel"
NPU_SMI = """
+------------------------------------------------------------------------------------------------+
| npu-smi 25.2.0                   Version: 25.2.0                                               |
+---------------------------+---------------+----------------------------------------------------+
| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|
| Chip                      | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
+===========================+===============+====================================================+
| 0     910B3               | OK            | 91.0        40                0    / 0             |
| 0                         | 0000:C1:00.0  | 0           0    / 0          3380 / 65536         |
+===========================+===============+====================================================+
| 1     910B3               | OK            | 92.0        41                0    / 0             |
| 0                         | 0000:C2:00.0  | 0           0    / 0          3380 / 65536         |
+===========================+===============+====================================================+
| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |
+===========================+===============+====================================================+
| 0       0                 | 4242          | python                   | 120                     |
"""
HL_SMI = """
| HL-SMI Version:                              hl-1.22.0-fw-61.3.2.0          |
| Driver Version:                                     1.22.0-5f8fa9f          |
| AIP  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncor-Events|
|   0  HL-225              N/A  | 0000:19:00.0     N/A |                   0  |
| N/A   27C   P0   80W /  600W  |   768MiB /  98304MiB |     0%            0% |
|   1  HL-225              N/A  | 0000:1a:00.0     N/A |                   0  |
|   0        N/A   N/A    N/A                                      N/A        |
"""


def tool(output, first=""):
    return f"#!/bin/sh\n{first}\nprintf '%s' '{output}'\n"


def torch(version, cuda=None):
    return {"site/torch/__init__.py": f"__version__ = {version!r}\nclass version: cuda = {cuda!r}\n"}


def metadata(name, version):
    return {f"site/{name}-0.dist-info/METADATA": f"Name: {name}\nVersion: {version}\n"}


ASCEND = {
    "bin/npu-smi": tool(NPU_SMI),
    f"{CANN}/set_env.sh": "export ASCEND_HOME_PATH=${BASH_SOURCE[0]%/*}\n"
    "export ASCEND_OPP_PATH=$ASCEND_HOME_PATH/opp\n",
    f"{CANN}/aarch64-linux/ascend_toolkit_install.info": "package_name=Ascend-cann-toolkit\nversion=8.5.0\n",
    f"{CANN}/opp/scene.info": "",
    f"{KERNELS}/ascend910b/add.o": "",
    "site/torch_npu/__init__.py": "import os\nos.environ['ASCEND_OPP_PATH']\n",
    **torch("2.7.1+cpu"),
    **metadata("torch_npu", "2.7.1.post2"),
}
GAUDI = {
    "bin/hl-smi": tool(HL_SMI, '[ "$1" = -Q ] && { echo 6; echo 2; exit; }'),
    "site/habana_frameworks/torch/__init__.py": "",
    "site/habana_frameworks/torch/required_version.txt": "2.7.1\n",
    **torch("2.7.1+hpu_1.22.0.git1234"),
    **metadata("habana_torch_plugin", "1.22.0.740"),
}
TENSORFLOW = {
    **{name: text for name, text in ASCEND.items() if not name.startswith("site/")},
    "site/tensorflow/__init__.py": "__version__ = '2.6.5'\n",
    "adapter/npu_device/__init__.py": "",
}
ADAPTER = {"TFPLUGIN_INSTALL_PATH": "{root}/adapter", "PYTHONPATH": "{root}/site:{root}/adapter"}
UNSOURCED = {"ASCEND_HOME_PATH": "", "ASCEND_OPP_PATH": ""}


@pytest.fixture
def doctor(offramp, project, tmp_path):
    """Builds a machine of these files, where None leaves one out, and gives the result with its `checks` by name."""

    def run(flags, files, variables=None, status=None):
        python = f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n'
        files = {"bin/python": python, "bin/c++": tool(""), **files}
        root = project({name: text.encode() for name, text in files.items() if text is not None}, "root")
        for program in (root / "bin").iterdir():
            program.chmod(0o755)
        for name in ("bash", "timeout"):
            (root / "bin" / name).symlink_to(shutil.which(name))
        usual = {"PATH": "{root}/bin", "PYTHONPATH": "{root}/site", "OFFRAMP_ROOT": "{root}", "HOME": "{root}/home"}
        usual.update(ASCEND_HOME_PATH="{root}/" + CANN, ASCEND_OPP_PATH="{root}/" + CANN + "/opp", CXX="")
        env = {name: value.format(root=root) for name, value in {**usual, **(variables or {})}.items()}
        result = offramp("doctor", *flags.split(), env=env, status=status)
        result.checks = {check["name"]: check for check in result.json["checks"]} if "json" in flags else None
        return result

    return run


@pytest.mark.parametrize(
    ("flags", "files", "variables", "shown"),
    [
        (
            "--to ascend",
            ASCEND,
            {},
            {"driver": "25.2.0", "devices": "2 x 910B3", "cann": "8.5.0", "torch_npu": "post2"},
        ),
        ("--to ascend", TENSORFLOW, ADAPTER, {"tensorflow": "2.6.5", "tensorflow-adapter": "npu_device"}),
        ("--to gaudi", GAUDI, {"HABANA_VISIBLE_MODULES": "6"}, {"devices": "2 x HL-225", "mode": "eager"}),
        ("--mode lazy", GAUDI, {"PT_HPU_LAZY_MODE": "1"}, {"driver": "1.22.0", "mode": "lazy"}),
    ],
)
def test_a_ready_machine(doctor, flags, files, variables, shown):
    checks = doctor(flags + " --format json", files, variables, status=0).checks
    assert [check for check in checks.values() if check["remedy"]] == []
    for name, text in shown.items():
        assert (checks[name]["status"], text in checks[name]["message"]) == ("pass", True)


NO_KERNELS = {f"{KERNELS}/ascend910b/add.o": None}
CPU_TORCH = "--force-reinstall torch==2.7.1 --index-url"


@pytest.mark.parametrize(
    ("flags", "files", "variables", "name", "message", "remedy"),
    [
        ("", {"bin/npu-smi": None}, {}, "driver", "npu-smi is missing", "npu-driver"),
        ("", {"bin/npu-smi": tool("", "echo dcmi failed; exit 1")}, {}, "driver", "dcmi failed", "npu-driver"),
        ("", {"bin/npu-smi": tool("")}, {}, "devices", "no device", "/dev/davinci0"),
        ("", {"bin/npu-smi": tool(NPU_SMI.replace("OK", "Alarm"))}, {}, "devices", "Alarm", "-t health -i 0"),
        ("", {}, {"ASCEND_RT_VISIBLE_DEVICES": "1,0"}, "visible-devices", "ascending", "unset"),
        ("", {}, {"ASCEND_RT_VISIBLE_DEVICES": "0,2"}, "visible-devices", "device 2", "DEVICES=0,1"),
        ("", {}, UNSOURCED, "set_env", "ASCEND_HOME_PATH is not set", f"{CANN}/set_env.sh"),
        ("", NO_KERNELS, {}, "kernels", "Atlas A2 is missing", "Ascend-cann-910b-ops_8.5.0"),
        ("", {"bin/npu-smi": tool(NPU_SMI.replace("910B3", "Ascend910"))}, {}, "kernels", "one for Atlas A2", "A3-ops"),
        ("--chip 910", {f"{KERNELS}/ascend910/add.o": ""}, {}, "chip", "Atlas A2", "--chip a2"),
        ("", torch("2.7.1", cuda="12.6"), {}, "torch", "CUDA build", CPU_TORCH),
        ("", {"site/torch/__init__.py": None}, {}, "torch", "not installed", CPU_TORCH),
        ("", torch("2.7.0+cpu"), {}, "torch_npu", "needs torch 2.7.1, not 2.7.0", CPU_TORCH),
        ("", {"site/torch_npu/__init__.py": None}, {}, "torch_npu", "not installed", "install torch-npu==2.7.1.post"),
        ("", {"site/torch_npu/__init__.py": "raise OSError('libhccl.so')"}, {}, "import", "libhccl.so", "torch-npu"),
        ("", {"site/torch_npu/__init__.py": "import os; os._exit(9)"}, {}, "import", "status 9", "torch-npu"),
        ("", {"bin/python": None}, {}, "python", "no Python", "python3"),
    ],
)
def test_each_ascend_fault_fails_one_check(doctor, flags, files, variables, name, message, remedy):
    result = doctor(f"--to ascend --format json {flags}", {**ASCEND, **files}, variables, status=1)
    assert_only_failure(result, name, message, remedy)


@pytest.mark.parametrize(
    ("files", "variables", "name", "message", "remedy"),
    [
        ({}, {}, "tensorflow-adapter", "TFPLUGIN_INSTALL_PATH is not set", "npu_device-*.whl"),
        ({}, {**ADAPTER, "PYTHONPATH": "{root}/site"}, "tensorflow-adapter", "not on PYTHONPATH", "export PYTHONPATH"),
        ({"site/tensorflow/__init__.py": "__version__ = '1.15.5'"}, ADAPTER, "tensorflow-adapter", "npu_bridge", "pip"),
        ({"site/tensorflow/__init__.py": "__version__ = '2.19.0'"}, ADAPTER, "tensorflow", "not 2.19.0", "==2.6.5"),
    ],
)
def test_each_tensorflow_fault_fails_one_check(doctor, files, variables, name, message, remedy):
    result = doctor("--to ascend --format json", {**TENSORFLOW, **files}, variables, status=1)
    assert_only_failure(result, name, message, remedy)


@pytest.mark.parametrize(
    ("flags", "files", "variables", "name", "message", "remedy"),
    [
        ("", {"bin/hl-smi": None}, {}, "driver", "hl-smi is missing", "--type base"),
        ("", {}, {"HABANA_VISIBLE_MODULES": "0,1"}, "visible-devices", "device 0", "MODULES=2,6"),
        ("", {}, {"HABANA_VISIBLE_MODULES": ""}, "visible-devices", "not a list", "unset"),
        ("", {name: None for name in GAUDI if "habana" in name}, {}, "bridge", "not installed", "--type pytorch"),
        ("", torch("2.9.0+cpu"), {}, "bridge", "needs torch 2.7.1", CPU_TORCH),
        ("", torch("2.7.1+cpu"), {"PT_HPU_LAZY_MODE": "1"}, "mode", "Intel's build", "PT_HPU_LAZY_MODE=0"),
        ("--mode lazy", {}, {}, "mode", "eager", "PT_HPU_LAZY_MODE=1"),
        ("--mode eager", metadata("habana_torch_plugin", "1.19.0.561"), {}, "mode", "lazy", "PT_HPU_LAZY_MODE=0"),
    ],
)
def test_each_gaudi_fault_fails_one_check(doctor, flags, files, variables, name, message, remedy):
    result = doctor(f"--to gaudi --format json {flags}", {**GAUDI, **files}, variables, status=1)
    assert_only_failure(result, name, message, remedy)


def assert_only_failure(result, name, message, remedy):
    [failure] = [check for check in result.checks.values() if check["status"] == "fail"]
    assert failure["name"] == name
    assert message in failure["message"]
    assert remedy in failure["remedy"]
    subprocess.run(["bash", "-n", "-c", failure["remedy"]], check=True)


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"bin/c++": None}, "compiler"),
        ({"bin/c++": tool("", "exit 1")}, "compiler"),
        (metadata("torch_npu", "2.7.1.post8"), "cann-release"),
        ({**NO_KERNELS, "bin/npu-smi": tool(NPU_SMI.replace("910B3", "910A"))}, "kernels"),
    ],
)
def test_a_warning_has_a_remedy_and_leaves_the_machine_ready(doctor, files, name):
    check = doctor("--to ascend --format json", {**ASCEND, **files}, status=0).checks[name]
    assert (check["status"], bool(check["remedy"])) == ("warning", True)


def test_a_bare_machine_is_ready_for_neither(doctor):
    text = doctor("", {}, UNSOURCED, status=1).stdout
    assert "not ready for Ascend: 5 checks failed" in text
    assert "not ready for Gaudi: 3 checks failed" in text
    assert text.count("\nfail ") == text.count(" fix: ") == 8


def test_without_a_target_one_is_enough(doctor):
    assert doctor("--format json", GAUDI, UNSOURCED, status=0).json["summary"] == {"ready": ["gaudi"]}


def test_facts_need_a_device(offramp, tmp_path):
    assert "no Gaudi device answers" in offramp("doctor", "--to", "gaudi", "--facts", "facts.json", status=2).stderr
    assert not (tmp_path / "facts.json").exists()


@pytest.mark.parametrize("target", ["ascend", pytest.param("gaudi", marks=pytest.mark.extended)])
def test_facts_are_tried_on_the_device_and_marked_if_it_is_simulated(offramp, tmp_path, target):
    offramp("rehearse", "--to", target, "--", "offramp", "doctor", "--to", target, "--facts", "facts.json")
    text = (tmp_path / "facts.json").read_text()
    result = json.loads(text)
    assert result["simulated"] and str(tmp_path) not in text
    facts = {fact["fact"]: fact for fact in result["facts"]}
    assert {name.partition(":")[0] for name in facts} == {"dtype", "name", "autocast", "api"}
    assert facts["dtype:float64"]["observed"] == "narrowed" and facts["autocast:lower.mm"]["holds"]
    # A rehearsal steps over a missing operator, which a chip would refuse.
    assert [name for name, fact in facts.items() if not fact["holds"] and fact["expected"] != "raises"] == []
