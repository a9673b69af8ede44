"""What the tests of `offramp rehearse` share."""

TARGETS = {"npu": "ascend", "hpu": "gaudi"}


def found(result, level):
    """(rule, line) of each finding of that level, without the rules' common prefix."""
    findings = result.report["findings"]
    return [(f["rule"].removeprefix("rehearsal-"), f["line"]) for f in findings if f["level"] == level]
