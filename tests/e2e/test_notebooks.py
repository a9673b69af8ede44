import difflib
import json

import pytest


def notebook(*cells, as_lines=True, **dump_options):
    def cell(text):
        source = text.splitlines(keepends=True) if as_lines else text
        outputs = [{"output_type": "stream", "name": "stdout", "text": ["x.cuda() on cuda:0\n"]}]
        return {"cell_type": "code", "metadata": {}, "outputs": outputs, "source": source}

    prose = {"cell_type": "markdown", "metadata": {}, "source": ["Call `x.cuda()`"]}
    return json.dumps({"cells": [prose, *map(cell, cells)], "metadata": {}, "nbformat": 4}, **dump_options).encode()


BEFORE_AND_AFTER = [
    ("%%bash\nCUDA_VISIBLE_DEVICES=0 python a.py", "%%bash\nASCEND_RT_VISIBLE_DEVICES=0 python a.py"),
    ("%env CUDA_LAUNCH_BLOCKING 1\n!nvidia-smi\nlen?", "%env ASCEND_LAUNCH_BLOCKING 1\n!npu-smi info\nlen?"),
    ("import torch", "import torch\nimport torch_npu"),
    ("", ""),
    ('%%time\ns = "é🙂\\n"; x = torch.ones(1).cuda()\n', '%%time\ns = "é🙂\\n"; x = torch.ones(1).npu()\n'),
    (
        "if x:\n    !python a.py \\\n      --device cuda\nfiles = !ls\n%time x.cuda()",
        "if x:\n    !python a.py \\\n      --device npu\nfiles = !ls\n%time x.npu()",
    ),
    (
        'text = """\n!nvidia-smi\n"""\nodd = (3\n% len(x.cuda()))',
        'text = """\n!nvidia-smi\n"""\nodd = (3\n% len(x.npu()))',
    ),
]


@pytest.mark.parametrize("layout", [{"indent": 1, "ensure_ascii": False}, {"indent": 2}, {"as_lines": False}])
def test_the_port_is_what_jupyter_would_save(offramp, project, tmp_path, layout):
    before, after = (notebook(*cells, **layout) for cells in zip(*BEFORE_AND_AFTER))
    offramp("port", project({"a.ipynb": before}), "--to", "ascend", "-o", "out", status=0)
    assert (tmp_path / "out/a.ipynb").read_text() == after.decode()
    assert offramp("port", "out", "--to", "ascend", "--diff", status=0).stdout == ""


@pytest.mark.parametrize("to", ["ascend", "gaudi", "portable"])
def test_only_source_lines_differ(offramp, project, tmp_path, to):
    cells = ["%%capture\n!pip install timm", "import torch\nx = torch.ones(1).cuda()\ntorch.save(x, 'x.pt')"]
    before = notebook(*cells, indent=1).replace(b"\n", b"\r\n")
    offramp("port", project({"a.ipynb": before}), "--to", to, "-o", "out", status=0)
    after = (tmp_path / "out/a.ipynb").read_bytes()
    assert after.count(b"\n") == after.count(b"\r\n")
    first, second = (cell["source"] for cell in json.loads(after)["cells"][1:])
    assert first[0] == "%%capture\n" and ".cuda()" not in "".join(second)
    compile("".join(second), "cell", "exec")
    removed = [
        line for line in difflib.ndiff(before.decode().splitlines(), after.decode().splitlines()) if line[0] == "-"
    ]
    assert removed and all("torch." in line for line in removed)


def test_findings_name_the_line_of_the_file_and_the_cell(offramp, project):
    text = notebook("a = 1", "b = 2\n!nvcc kernel.cu", indent=1)
    (finding,) = offramp("scan", project({"a.ipynb": text}), "--to", "gaudi", "--format", "json", status=1).findings
    assert b"!nvcc" in text.splitlines()[finding["line"] - 1]
    assert finding["message"].endswith("(cell 3, line 2)")
