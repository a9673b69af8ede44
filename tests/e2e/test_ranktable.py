"""`offramp ranktable new` and `check`."""

import json

import pytest
from clusters import save, table

GONE = object()


def pods():
    """Version 1.2, with every optional field: servers 1 and 2 in one pod, and 3 in another."""
    contents = {**table([0, 1], [0, 1], [0, 1]), "version": "1.2"}
    for number, server in enumerate(contents["server_list"]):
        server["host_ip"] = server["server_id"]
        for die, device in enumerate(server["device"]):
            device.update(super_device_id=str((2 * number + die) % 4), device_port="16666", host_port=f"1666{die}")
            device.update(backup_device_ip=server["device"][1 - die]["device_ip"], backup_device_port="16667")
    members = [{"server_id": server["server_id"]} for server in contents["server_list"]]
    contents["super_pod_list"] = [
        {"super_pod_id": "a", "server_list": members[:2]},
        {"super_pod_id": "b", "server_list": members[2:]},
    ]
    return contents


def changed(contents, **changes):
    """s1_d0__rank_id="2" sets rank_id of server 1's device 0; p0_m1 is pod 0's member 1."""
    lists = {"s": "server_list", "d": "device", "p": "super_pod_list", "m": "server_list"}
    for place, value in changes.items():
        steps, _, field = place.rpartition("__")
        node = contents
        for step in filter(None, steps.split("_")):
            node = node[lists[step[0]]][int(step[1:])]
        node.pop(field) if value is GONE else node.update({field: value})
    return contents


def two(**changes):
    return changed(table([0, 1], [0, 1]), **changes)


@pytest.fixture
def check(offramp, tmp_path):
    def run(contents, *flags, **options):
        return offramp("ranktable", "check", save(tmp_path, contents), "--format", "json", *flags, **options)

    return run


@pytest.mark.parametrize(
    ("contents", "chip"),
    [
        (table([0]), "910"),
        (table([4, 5, 6, 7]), "910"),
        (table(range(8), range(8)), "910"),
        (table([1, 4, 6]), "a2"),
        (table(range(16), range(16)), "a3"),
        (changed(table([0]), s0_d0__device_ip=GONE, s0__host_nic_ip="reserve"), "a2"),
        (changed(table([0, 0]), s0_d0__device_port="2000", s0_d1__device_port="2001"), "a2"),
        (two(s0_d0__device_ip="::1", s0__server_id="x" * 64), "a2"),
        (changed(pods(), server_count=GONE), ""),
    ],
)
def test_sound_tables(check, contents, chip):
    assert check(contents, "--chip", chip, status=0).findings == []


@pytest.mark.parametrize(
    ("contents", "chip", "message", "on_line"),
    [
        (two(s1_d1__rank_id="2"), "", "rank_id is a duplicate: 2 also stands on line 27, and rank 3", '"2"'),
        (two(s1_d1__rank_id="7"), "", "is 7, but the ranks of 4 devices end at 3, and rank 3 is missing", '"7"'),
        (two(s1_d1__rank_id=GONE), "", "server_list[1].device[1] has no rank_id", "{"),
        (two(s1_d1__rank_id=3), "", "rank_id is a number, and must be a string", ": 3"),
        (two(s1_d1__rank_id="-1"), "", "not a whole number", "-1"),
        (two(s1_d1__rank_id=None), "", "must be a string", "null"),
        (two(s0_d1__rank_id="3", s1_d1__rank_id="1"), "", "interleave", "rank_id"),
        (two(server_count="3"), "", "server_count is 3, but the table lists 2", "server_count"),
        (two(server_count=GONE), "", "has no server_count", "{"),
        (two(status="initializing"), "", "status", "status"),
        (two(version="1.1"), "", "version", "1.1"),
        (two(version=1.0), "", "version is a number", "1.0"),
        (two(server_list=[]), "", "server_list is empty", "[]"),
        (changed(table([0]), s0__device={}), "", "device is not a list", "{}"),
        (two(s1__server_id="127.0.0.1"), "", "[1].server_id is a duplicate", "server_id"),
        (two(s1__server_id="x" * 65), "", "65 characters", "xx"),
        (two(s1_d0__device_ip="127.0.0.256"), "", "not an IPv4 or IPv6", "256"),
        (two(s0_d0__device_ip="::1", s1_d0__device_ip="0:0::1"), "", "device_ip is a duplicate", "0:0::1"),
        (two(s1_d0__device_ip=GONE), "", "no device_ip, which a table of several servers", "{"),
        (changed(table([0]), s0_d0__device_ip=GONE), "910", "no device_ip, which Ascend 910", "{"),
        (two(s0_d1__device_id="0"), "", "device[1].device_id is a duplicate", "device_id"),
        (table([8]), "910", "devices 0 to 7", '"8"'),
        (table([3, 4]), "910", "stays within devices 0-3 or 4-7", '"device"'),
        (table([0, 1, 2]), "910", "not 3", '"device"'),
        (table(range(9), [0]), "", "at most 8 devices of each server", '"device"'),
        (two(s0_d0__device_port="65536"), "", "outside 1 to 65535", "65536"),
        (changed(table([0, 0]), s0_d0__device_port="2000", s0_d1__device_port="2000"), "", "duplicate", "2000"),
        (two(s0_d0__super_device_id="0"), "a3", "needs version 1.2", "super_device_id"),
        (table([0]), "950", "does not read", "version"),
        (changed(table([0]), version="1.2"), "a2", "does not read", "version"),
        (changed(pods(), s0__host_ip="::1"), "", "not an IPv4 address", "::1"),
        (changed(pods(), s0_d1__host_port="16660"), "", "host_port is a duplicate", "host_port"),
        (changed(pods(), s1_d0__super_device_id="0"), "", "super_device_id is a duplicate", "super_device_id"),
        (changed(pods(), s0_d0__backup_device_ip="127.0.2.1"), "", "other die", "backup_device_ip"),
        (changed(pods(), s0_d0__backup_device_port="16666"), "", "its own device_port", "backup_device_port"),
        (changed(pods(), s0_d0__device_ip=GONE), "", "several super pods", "{"),
        (changed(pods(), p1__super_pod_id="a"), "", "super_pod_id is a duplicate", '"a"'),
        (changed(pods(), p0__server_list=[{"server_id": "127.0.0.1"}]), "", "in no pod", "127.0.0.2"),
        (changed(pods(), p1__server_list=[{"server_id": "127.0.0.3"}, {"server_id": "z"}]), "", "lacks", '"z"'),
        (
            changed(pods(), p0_m1__server_id="127.0.0.3", p1_m0__server_id="127.0.0.2",
                    s2_d0__super_device_id="8", s2_d1__super_device_id="9"),
            "", "stands apart", "127.0.0.3",
        ),
    ],
)  # fmt: skip
def test_each_fault_is_named_once_with_its_line(check, tmp_path, contents, chip, message, on_line):
    [fault] = [one for one in check(contents, "--chip", chip, status=1).findings if one["level"] == "manual"]
    assert message in fault["message"]
    assert on_line in (tmp_path / "table.json").read_text().splitlines()[fault["line"] - 1]


def test_one_pod_needs_addresses_only_without_hccs(check):
    one_pod = [{"super_pod_id": "a", "server_list": [{"server_id": "127.0.0.1"}, {"server_id": "127.0.0.2"}]}]
    contents = two(version="1.2", super_pod_list=one_pod, s0_d0__device_ip=GONE)
    check(contents, status=0)
    check(contents, env={"HCCL_INTER_HCCS_DISABLE": "TRUE"}, status=1)


def test_doubts_do_not_fail(check):
    found = check(two(s0_d0__device_port="80", s0__host_ip="127.0.0.1", s1_d0__rankid="2"), status=0).findings
    assert [one["level"] for one in found] == ["review"] * 3


def test_the_old_layout(check):
    instance = {"pod_name": "p", "server_id": "s", "devices": [{"device_id": "0", "device_ip": "127.0.0.2"}]}
    group = {"instance_count": "1", "device_count": "1", "instance_list": [instance]}
    contents = {"status": "completed", "group_count": "1", "group_list": [group]}
    check(contents, status=0)
    check(contents, "--chip", "a2", status=1)
    group["device_count"] = "2"
    assert "device_count is 2" in check(contents, status=1).findings[-1]["message"]


def test_text_as_people_save_it(offramp, tmp_path):
    text = json.dumps(table([0]), indent=1).replace('"1.0",', '"1.0", // "one\n"version": "1.0", /* a/b */')
    (tmp_path / "t.json").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    found = offramp("ranktable", "check", "t.json", "--format", "json", status=1).findings
    assert [(one["line"], "comment" in one["message"]) for one in found] == [(3, True), (4, False), (4, True)]
    assert "t.json:4:12: manual [rank-table] version is given twice" in offramp("ranktable", "check", "t.json").stdout


@pytest.mark.parametrize("text", ["", "[]", "7", '{"a": 1}', '{"server_list": [', '{"rank_list": []}', "[" * 500])
def test_what_is_not_a_table(offramp, tmp_path, text):
    (tmp_path / "t.json").write_text(text)
    [line] = offramp("ranktable", "check", "t.json", status=2).stderr.splitlines()
    assert "t.json" in line


@pytest.fixture
def new(offramp, tmp_path):
    return lambda *flags, status=0: offramp(
        "ranktable", "new", *flags, env={"OFFRAMP_ROOT": str(tmp_path)}, status=status
    )


def test_new_from_flags_and_hccn_conf(new, project):
    assert new("--server-id", "127.0.0.1", "--device-ips", "127.0.1.1,127.0.1.2").json == table([0, 1])
    lines = [f"Address_{device} = 127.0.1.{device + 1}\r\nnetmask_{device}=255.0.0.0\r\n\r\n" for device in range(8)]
    project({"hccn.conf": ("\ufeff" + "".join(reversed(lines))).encode()}, "etc")
    assert new("--server-id", "127.0.0.1").json == table(range(8))
    assert new("--server-id", "127.0.0.1", "--devices", "4-5,7").json == table([4, 5, 7])
    assert new("--server-id", "127.0.0.1", "-n", "2", "--version", "1.2").json == {**table([0, 1]), "version": "1.2"}


def test_new_for_many_servers(new, project):
    hosts = "# two\n127.0.0.1 slots=2 hccn_conf=first.conf\n\n127.0.0.2\tDevices=3 device_ips=127.0.2.4  # last\n"
    project({"hosts": hosts, "first.conf": "address_0=127.0.1.1\naddress_1=127.0.1.2\naddress_2=127.0.1.3\n"})
    assert new("--hostfile", "project/hosts").json == table([0, 1], [3])
    servers = [f"s{number} pod={pod} device_ips=127.0.0.{number}" for number, pod in enumerate("aba", 1)]
    made = new("--server", servers[0], "--server", servers[1], "--server", servers[2]).json
    assert (made["version"], [server["server_id"] for server in made["server_list"]]) == ("1.2", ["s1", "s3", "s2"])
    assert made["super_pod_list"][0] == {"super_pod_id": "a", "server_list": [{"server_id": "s1"}, {"server_id": "s3"}]}


def test_merging_numbers_the_ranks_and_keeps_every_field(new, tmp_path):
    names = []
    for number, server in enumerate(pods()["server_list"]):
        for rank, device in enumerate(server["device"]):
            device["rank_id"] = str(rank)
        pod = {"super_pod_id": "aab"[number], "server_list": [{"server_id": server["server_id"]}]}
        part = changed(pods(), server_count="1", server_list=[server], super_pod_list=[pod])
        names.append(save(tmp_path, part, f"{number}.json"))
    assert new("--merge", *names).json == pods()
    assert "server_id is a duplicate" in new("--merge", names[0], names[0], status=2).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "name the devices"),
        (["--devices", "3-1"], "not a list of devices"),
        (["--devices", "0-999999999"], "not a list of devices"),
        (["-n", "2", "--device-ips", "127.0.0.2"], "1 value for 2 devices"),
        (["--device-ips", "nowhere"], "not an IPv4"),
        (["--chip", "910", "--devices", "3,4", "--device-ips", "127.0.0.2,127.0.0.3"], "stays within"),
        (["--server", "a", "--server", "b", "-n", "1"], "no device_ip"),
        (["--server", "a cards=2"], "cards=2 is not KEY=VALUE"),
        (["--hccn-conf", "absent"], "cannot read absent"),
    ],
)
def test_new_writes_no_faulty_table(new, tmp_path, flags, cause):
    [line] = new(*flags, "-o", "out.json", status=2).stderr.splitlines()
    assert cause in line
    assert not (tmp_path / "out.json").exists()


def test_new_replaces_a_file_only_when_told(new, offramp, tmp_path):
    (tmp_path / "out.json").write_text("mine")
    assert "--force" in new("-n", "1", "-o", "out.json", status=2).stderr
    assert (tmp_path / "out.json").read_text() == "mine"
    new("-n", "1", "-o", "out.json", "--force")
    assert offramp("ranktable", "check", "out.json", status=0).stdout == "out.json has no faults for Atlas A2.\n"
