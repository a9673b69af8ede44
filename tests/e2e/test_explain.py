from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def test_generated_pages_are_current(offramp, tmp_path):
    offramp("explain", "--pages", "pages", status=0)
    for name in ("rules.md", "support.md"):
        current = (tmp_path / "pages" / name).read_text() == (DOCS / name).read_text()
        assert current, f"docs/{name} is stale: run `./dev build && .venv/bin/offramp explain --pages docs`"


def test_every_rule_is_explained_and_its_example_gives_it(offramp):
    rules = [line.split()[0] for line in offramp("explain", status=0).stdout.splitlines()]
    assert "float64" in rules
    for rule in rules:
        text = offramp("explain", rule, status=0).stdout
        assert "\nSource\n" in text
        if "\nExample\n" in text and not rule.startswith("rehearsal-"):
            assert "What a scan says of it" in text, rule


@pytest.mark.parametrize(
    ("topic", "parts"),
    [
        ("torch.linalg.inv", ["Ascend    runs on the host", "Gaudi     runs on the host", "op-plugin"]),
        ("Tensor.logit", ["Ascend    runs on the device", "(on Ascend 910) runs on the host"]),
        ("dist.ReduceOp.AVG", ["Gaudi     is refused by HCCL", "divide"]),
        (
            "torch.cuda.synchronize",
            ["Ascend    torch.npu.synchronize", "torch.hpu.synchronize", "gaudi-pytorch-bridge"],
        ),
        ("triton.jit", ["manual", "triton-ascend"]),
        ("F.gelu", ["Gaudi     Gaudi approximates GELU", "tanh-gelu"]),
        ("vllm", ["vllm-ascend", "vllm-gaudi"]),
        ("CUDA_VISIBLE_DEVICES", ["ASCEND_RT_VISIBLE_DEVICES", "HABANA_VISIBLE_MODULES"]),
        ("bfloat16", ["(--chip 910) manual", "Gaudi     nothing"]),
    ],
)
def test_targets_stand_side_by_side(offramp, topic, parts):
    text = offramp("explain", topic, status=0).stdout
    assert [part for part in parts if part not in text] == []


def test_an_unknown_topic_gets_one_line_with_a_hint(offramp):
    result = offramp("explain", "torch.inv", status=2)
    assert result.stderr.count("\n") == 1
    assert "torch.linalg.inv" in result.stderr
