"""Several processes over hccl. 127.0.0.2 stands for another host: nothing listens there, so it cannot be reached."""

import sys

import pytest
from rehearsing import found

START = """
    import os, sys, torch, torch.distributed as dist
    rank = int(os.environ["RANK"])
    torch.npu.set_device(rank)
    dist.init_process_group("hccl")
    x = torch.ones(2, device="npu")
"""
TWO_RANKS = ["sh", "-c", "RANK=0 python train.py & RANK=1 python train.py; wait"]


@pytest.fixture
def two_ranks(free_port):
    return {"MASTER_ADDR": "127.0.0.2", "MASTER_PORT": str(free_port), "WORLD_SIZE": "2"}


def test_ddp_and_fsdp_under_torchrun(rehearse, free_port):
    launcher = f"{sys.executable} -m torch.distributed.run --nproc-per-node 2"
    launcher += f" --master-addr 127.0.0.2 --master-port {free_port}"
    result = rehearse("--to ascend", f"{launcher} ranks.py npu", status=0)
    assert result.stdout == "ok\nok\n"
    assert result.report["summary"]["devices"] == ["npu:0", "npu:1"]
    assert "Met on loopback instead of at 127.0.0.2" in result.stderr


@pytest.mark.extended
def test_ddp_and_fsdp_under_spawn(rehearse, free_port):
    result = rehearse("--to gaudi", f"python ranks.py hpu {free_port}", status=0)
    assert result.stdout == "ok\nok\n"
    assert result.report["summary"]["devices"] == ["hpu:0 on card 0", "hpu:0 on card 1"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("dist.all_reduce(x) if rank else dist.broadcast(x, 0)", "rank 1 calls allreduce(SUM, 2 float32)"),
        ("os.kill(os.getpid(), 9) if rank else dist.all_reduce(x)", "another rank ended"),
        ("dist.all_reduce(x) if rank else dist.recv(x, 1)", "every other rank waits too"),
    ],
)
def test_ranks_that_do_not_fit_give_a_finding(rehearse, two_ranks, body, words):
    result = rehearse("--to ascend", TWO_RANKS, script=f"{START}    {body}\n", env=two_ranks, status=1, timeout=120)
    assert set(found(result, "manual")) == {("ranks", 6)}
    assert words in result.stderr


def test_rank_that_never_comes_gives_a_finding(rehearse, two_ranks):
    result = rehearse("--to ascend", script=START, env={**two_ranks, "RANK": "0"}, status=137, timeout=120)
    assert found(result, "manual") == [("ranks", 4)]
    assert "only 1 of 2 ranks came" in result.stderr


@pytest.mark.extended
def test_rank_that_comes_late_is_waited_for(rehearse, two_ranks):
    script = f"""
    import os, time
    time.sleep(16 * int(os.environ["RANK"])){START}    dist.all_reduce(x)
    """
    rehearse("--to ascend", TWO_RANKS, script=script, env=two_ranks, status=0)


def test_hccl_limits_are_stepped_over_and_the_store_is_on_loopback(rehearse, two_ranks, free_port):
    script = f"""{START}\
    dist.all_reduce(x.int(), dist.ReduceOp.BOR)
    dist.all_reduce(torch.ones(1, dtype=torch.float64, device="npu"))
    dist.broadcast(torch.ones(1, dtype=torch.float64, device="npu"), 0)
    import socket
    print(socket.socket().connect_ex(("127.0.0.2", {free_port})) != 0)
    """
    result = rehearse("--to ascend", script=script, env={**two_ranks, "RANK": "0", "WORLD_SIZE": "1"}, status=1)
    assert found(result, "manual") == [("hccl-limit", 6), ("hccl-limit", 7)]
    assert result.stdout == "True\n"
