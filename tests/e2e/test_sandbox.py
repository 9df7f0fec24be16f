"""What confines a sandbox, what its limits protect, and what a worker does on a host that cannot enforce them."""

import contextlib
import fcntl
import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sandboxes
from harness import BUILD, ROOT, eventually, expect, run
from skill_tars import simple_skill

PROFILES = ["standard", "strict"]
NS_GET_OWNER_UID = 0xB704


def status(scope, **fields):
    return dict(
        line.split(":\t", 1) for line in scope.sh(["cat", "/proc/self/status"], **fields).splitlines()
    )


def refused(scope, command, **fields):
    record = scope.run(command, **fields)
    assert record["state"] == "exited" and record["exit_code"] not in (0, 127), record
    return record["stderr"]


@pytest.mark.parametrize("profile", PROFILES)
def test_a_sandbox_shares_nothing(stack, tenant, profile):
    ours, theirs = tenant.scope(profile=profile), tenant.scope(profile=profile)
    theirs.sh("for f in /workspace /tmp /dev/shm ~; do echo x >$f/secret; done; sleep 777 &")
    assert ours.sh("find / -name secret -not -path '/proc/*' -not -path '/sys/*' 2>/dev/null; true") == ""
    assert ours.sh(["ps", "-o", "args"]).splitlines()[1:] == ["/.paddock/guest", "ps -o args"]
    assert ours.sh("ls /sys/class/net; hostname; find /dev -type b").split() == ["lo", "paddock"]
    refused(ours, ["ls", str(stack.dir)])
    assert theirs.id not in ours.sh(
        "cat /proc/self/mountinfo /proc/partitions /sys/block/*/loop/* 2>&1; true"
    )

    processes = [sandboxes.proc(stack, ours), sandboxes.proc(stack, theirs), Path("/proc/self")]
    for kind in "user", "pid", "mnt", "net", "ipc", "uts", "cgroup":
        assert len({os.readlink(process / "ns" / kind) for process in processes}) == 3, kind
    maps = [[int(word) for word in (process / "uid_map").read_text().split()] for process in processes[:2]]
    assert all(first >= 0x70000000 and (inside, count) == (0, 65536) for inside, first, count in maps)
    assert abs(maps[0][1] - maps[1][1]) >= 65536
    assert str(stack.dir) not in Path("/proc/self/mountinfo").read_text()


@pytest.mark.parametrize("profile", PROFILES)
def test_a_command_has_no_privileges(tenant, profile):
    scope = tenant.scope(profile=profile)
    found = status(scope)
    assert (found["NoNewPrivs"], found["Seccomp"], int(found["CapPrm"], 16)) == ("1", "2", 0)
    assert int(found["CapBnd"], 16) == (0xFB if profile == "standard" else 0)
    assert int(found["SigBlk"], 16) == 0
    assert scope.sh(["ls", "/proc/self/fd"]).split() == ["0", "1", "2", "3"]
    assert "not permitted" in refused(scope, "unshare -U true")
    assert (
        scope.sh("readlink /mnt/user-data; readlink /mnt/skills; stat -c %U .")
        == "/workspace\n/skills\nuser\n"
    )


def test_root_in_a_standard_sandbox_can_install_and_no_more(scope):
    assert int(status(scope, user="root")["CapEff"], 16) == 0xFB
    scope.sh("echo tool >/usr/bin/tool; chown 5:6 /usr/bin/tool; rm /bin/vi; mv /var /moved", user="root")
    for forbidden in [
        "mount -t tmpfs x /mnt",
        "mknod /tmp/node c 1 3",
        "hostname other",
        "cat /proc/1/environ",
        "echo x >/.paddock/guest",
        "touch /skills/x",
        "touch /.paddock/socket/x",
    ]:
        refused(scope, forbidden, user="root")
    expect(scope.post("/stop"))
    assert scope.sh("stat -c %u:%g /usr/bin/tool; ls /moved; test ! -e /bin/vi") == "5:6\ntmp\n"
    assert scope.client.scope().sh("test ! -e /usr/bin/tool && ls /bin/vi") == "/bin/vi\n"


def test_a_strict_sandbox_is_read_only_but_for_its_work(tenant):
    scope = tenant.scope(profile="strict")
    assert "Read-only" in refused(scope, "touch /var/tmp/x")
    assert "denied" in refused(scope, "cp /bin/busybox /tmp/echo && /tmp/echo")
    assert "No space" in refused(scope, "dd if=/dev/zero of=/tmp/big bs=1M count=65")
    record = scope.run("id", user="root")
    assert (record["state"], record["exit_code"]) == ("failed", 125) and "strict" in record["error"]
    scope.sh("echo home >~/kept; echo work >kept")
    expect(scope.post("/stop"))
    assert scope.sh("cat ~/kept kept; ls /tmp") == "home\nwork\n"


def test_the_kernel_counts_a_sandbox_as_a_user_of_its_own(stack, scope):
    """As root's, its inotify instances and pending signals would come out of every other sandbox's."""
    scope.sh("true")
    pid, owner = sandboxes.record(stack, scope)["pid"], bytearray(4)
    with open(f"/proc/{pid}/ns/user", "rb") as namespace:
        fcntl.ioctl(namespace, NS_GET_OWNER_UID, owner)
    first_id = int(Path(f"/proc/{pid}/uid_map").read_text().split()[1])
    assert int.from_bytes(owner, sys.byteorder) == first_id != 0
    core, files = scope.sh("ulimit -Hc; ulimit -Hn", user="root").split()
    assert core == "0" and 1024 <= int(files) <= 65536


def test_system_calls_outside_the_allowlist_are_refused(tenant, debian):
    script = """
import ctypes, errno, platform, resource, socket, threading
def outcome(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
libc = ctypes.CDLL(None, use_errno=True)
print(libc.syscall(425, 0, None), errno.errorcode[ctypes.get_errno()])  # io_uring_setup
io_setup = {"x86_64": 206, "aarch64": 0}[platform.machine()]  # it draws on a total that the whole host shares
print(libc.syscall(io_setup, 1, ctypes.byref(ctypes.c_ulong())), errno.errorcode.get(ctypes.get_errno()))
print(outcome(socket.socket, socket.AF_PACKET, socket.SOCK_RAW))
# The kernel itself would answer EAFNOSUPPORT for a family that does not exist.
print(outcome(socket.socketpair), outcome(socket.socketpair, 200))
print(outcome(resource.prlimit, 1, resource.RLIMIT_NOFILE, (0, 0)))
server = socket.create_server(("localhost", 80))
threading.Thread(target=print, args=["threads and low ports work"]).start()
"""
    said = tenant.scope(image=debian).sh(["python3", "-c", script], user="root")
    assert said.splitlines() == [
        "-1 ENOSYS",
        "-1 ENOSYS",
        "EPERM",
        "None ENOTSUP",
        "EPERM",
        "threads and low ports work",
    ]


@pytest.mark.parametrize("profile", PROFILES)
def test_exhausting_a_limit_hurts_that_command_alone(stack, tenant, profile):
    scope = tenant.scope(profile=profile, limits={"memory_mb": 32, "pids": 24, "disk_mb": 16})
    neighbour = tenant.scope()
    bystander = neighbour.run(["cat"], open_stdin=True, background=True)
    scope.sh("true")
    guest = sandboxes.record(stack, scope)["pid"]

    hog = scope.run(["tail", "/dev/zero"])
    assert (hog["state"], hog["exit_code"], hog["oom_killed"]) == ("exited", 137, True)
    assert not scope.run("kill -9 $$")["oom_killed"]
    assert "No space" in refused(scope, "dd if=/dev/zero of=/dev/shm/big bs=1M")

    assert "can't fork" in refused(scope, "for i in $(seq 200); do sleep 600 & done")
    assert 20 <= len(scope.sh(["ps", "-o", "pid"]).splitlines()) - 2 <= 24
    neighbour.sh("for i in $(seq 30); do sleep 600 & done")
    scope.sh("kill -9 -1")
    eventually(lambda: scope.run("true | true")["exit_code"] == 0)

    assert "No space" in refused(scope, "dd if=/dev/zero of=big bs=64k count=400")
    scope.run("cat /dev/zero >~/rest")
    neighbour.sh("dd if=/dev/zero of=big bs=1M count=20")
    assert sandboxes.record(stack, scope)["pid"] == guest
    expect(scope.post("/stop"))
    assert scope.sh("rm big && echo room >again && cat again") == "room\n"

    expect(tenant.post(f"/v1/commands/{bystander['id']}/stdin", content=b"fine", params={"close": True}))
    assert neighbour.wait(bystander)["stdout"] == "fine"


def test_the_workspace_follows_a_new_image_and_its_user(stack, tenant, scope, tmp_path):
    subprocess.run([ROOT / "deploy/images/busybox.sh", tmp_path], check=True, capture_output=True)
    subprocess.run(["umoci", "config", f"--image={tmp_path}:latest", "--config.user=1234:55"], check=True)
    digest = json.loads((tmp_path / "index.json").read_text())["manifests"][0]["digest"]
    image = stack.add_image("another-user", f"oci:{tmp_path}@{digest}", tenants=[tenant.name])
    scope.sh("mkdir work; echo kept >work/file; ln -s /etc/passwd work/link")
    scope.sh("touch /etc/changed", user="root")
    expect(scope.patch(json={"image": image["name"]}))
    assert scope.sh("test ! -e /etc/changed && echo too >>work/file && cat work/file") == "kept\ntoo\n"
    assert scope.sh("stat -c %u:%g . work/link /etc/passwd").split() == ["1234:55", "1234:55", "0:0"]


def test_streams_beyond_the_helpers_wait_their_turn(tenant, scope):
    with ThreadPoolExecutor(8) as pool, contextlib.ExitStack() as watches:
        for _ in range(64):
            watch = watches.enter_context(tenant.stream("GET", f"{scope.path}/files/watch?path=/workspace"))
            assert watch.status_code == 200
        calls = [pool.submit(scope.post, "/files/stat", json={"path": "/tmp"}) for _ in range(8)]
        assert scope.sh(["ps"]).count("guest") == 65
        assert not any(call.done() for call in calls)
        watch.close()
        assert [expect(call.result())["kind"] for call in calls] == ["directory"] * 8


def test_the_cpu_limit_throttles(tenant):
    scope = tenant.scope(limits={"cpus": 0.2})
    stat = "cat /sys/fs/cgroup/cpu.stat /sys/fs/cgroup/cpu/cpu.stat 2>/dev/null; true"

    def throttled():
        return int(re.search(r"nr_throttled (\d+)", scope.sh(stat))[1])

    before = throttled()
    scope.sh("timeout 30 sh -c 'while :; do :; done' &")
    eventually(lambda: throttled() > before + 2)


def test_a_sandbox_that_died_is_replaced_over_the_same_files(stack, scope):
    scope.sh("echo kept >file")
    command = scope.run("touch started; sleep 600", background=True)
    eventually(lambda: scope.run("test -f started")["exit_code"] == 0)
    os.kill(sandboxes.record(stack, scope)["pid"], signal.SIGKILL)
    record = scope.wait(command)
    assert (record["state"], record["exit_code"]) == ("lost", None)
    assert scope.sh("cat file") == "kept\n"


def test_stop_cancels_commands_and_delete_leaves_nothing(stack, scope):
    command = scope.run(["sleep", "600"], background=True)
    scope.sh("true")
    process, disk = sandboxes.proc(stack, scope), stack.dir / f"worker/disks/{scope.id}.ext4"
    expect(scope.post("/stop"))
    assert scope.wait(command)["state"] == "cancelled"
    assert disk.exists() and not sandboxes.folder(stack, scope).exists()
    eventually(lambda: not process.exists())
    scope.sh("true")
    expect(scope.delete())
    eventually(lambda: not disk.exists() and not sandboxes.folder(stack, scope).exists())


@pytest.mark.parametrize("runtime", ["crun", "runsc"])
def test_other_runtimes(new_stack, runtime):
    tenant = new_stack("--runtime", runtime).tenant()
    scope, strict = tenant.scope(), tenant.scope(profile="strict")
    assert scope.sh("cat >file; id -un >/dev/stderr; cat file", stdin="hello") == "hello"
    assert ("gVisor" in scope.run("dmesg")["stdout"]) == (runtime == "runsc")
    boot_id = "/proc/sys/kernel/random/boot_id"
    assert scope.run(f"cat {boot_id}")["stdout"] != Path(boot_id).read_text()
    assert scope.get("/files", params={"path": "/workspace/file"}).text == "hello"
    append = {
        "params": {"path": "/tmp/log", "append": True},
        "headers": {"Idempotency-Key": "k"},
        "content": "x",
    }
    assert [expect(scope.put("/files", **append))["size"] for _ in range(2)] == [1, 1]
    assert scope.sh("stty size", pty={"cols": 90, "rows": 20}, open_stdin=True) == "20 90\r\n"
    assert scope.run("(setsid sleep 600 &); sleep 600", timeout_seconds=0.5)["state"] == "timed_out"
    assert "sleep" not in scope.sh(["ps"])
    assert scope.run("false")["limits_hit"] == []
    assert strict.run("cat /dev/zero >/tmp/big")["limits_hit"] == ["disk"]
    assert tenant.scope(limits={"disk_mb": 16}).run("cat /dev/zero >big")["limits_hit"] == ["disk"]
    assert tenant.scope(limits={"memory_mb": 32}).run("tail /dev/zero | tail -1")["limits_hit"] == ["memory"]
    strict.sh("! touch /var/tmp/x && touch ~/x && test ! -e file")
    for text in "first", "second":
        simple_skill(tenant, "s", text)
        assert scope.sh("cat /skills/s/SKILL.md; ! touch /skills/s/SKILL.md", user="root") == text
        assert strict.get("/files", params={"path": "/skills/s/SKILL.md"}).text == text
    expect(tenant.delete("/v1/skills/s"))
    assert scope.sh("ls /skills; test ! -e /skills/s/SKILL.md") == ""
    expect(scope.post("/stop"))
    assert scope.sh("cat file") == "hello"


def without_pids_controller(tmp_path, *flags):
    """Runs the worker in a mount namespace of its own, where the controller seems to be missing."""
    (tmp_path / "controllers").write_text("cpu memory\n")
    hide = "umount /sys/fs/cgroup/pids"
    if Path("/sys/fs/cgroup/cgroup.controllers").exists():
        hide = 'mount --bind "$0/controllers" /sys/fs/cgroup/cgroup.controllers'
    argv = ["unshare", "--mount", "sh", "-c", f'{hide} && exec "$@"', tmp_path, BUILD / "paddock-worker"]
    env = os.environ | {"PADDOCK_WORKER_KEY": "unused"}
    return subprocess.run(
        [*argv, "--state-dir", tmp_path, *flags], env=env, capture_output=True, text=True, timeout=60
    )


def test_a_worker_names_what_it_cannot_enforce_unless_waived(stack, tmp_path):
    started = without_pids_controller(tmp_path, "--server", stack.url, "--listen", "127.0.0.1:0")
    assert started.returncode == 1 and "--waive pids" in started.stderr
    checked = without_pids_controller(tmp_path, "--check")
    assert checked.returncode == 1 and "missing  pids" in checked.stdout
    waived = without_pids_controller(tmp_path, "--check", "--waive", "pids")
    assert waived.returncode == 0 and "waived   pids" in waived.stdout, waived
    mistyped = run("paddock-worker", "--check", "--waive", "namespaces")
    assert mistyped.returncode == 2 and "seccomp" in mistyped.stderr


@pytest.mark.parametrize("item", ["memory", "cpu", "seccomp"])
def test_a_runtime_that_ignores_a_limit_is_found_out(tmp_path, item):
    runtime = tmp_path / "careless-runc"
    config = "/run/paddock/stage/config.json"
    runtime.write_text(
        f'#!/bin/sh\n[ "$3" != run ] || sed -i \'s/"{item}":/"ignored":/\' {config}\nexec runc "$@"\n'
    )
    runtime.chmod(0o755)
    checked = run("paddock-worker", "--check", "--state-dir", tmp_path, "--runtime", runtime)
    assert checked.returncode == 1 and f"--waive {item}" in checked.stdout, checked
    assert list(tmp_path.iterdir()) == [runtime]


def test_a_worker_waits_a_moment_for_its_state_folder_but_never_shares_it(tmp_path):
    flags = f"--state-dir={tmp_path}", "--stop-sandboxes"
    lock = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    refused = run("paddock-worker", *flags)
    assert refused.returncode == 1 and "another worker is using" in refused.stderr
    with subprocess.Popen([BUILD / "paddock-worker", *flags]) as worker:
        eventually(lambda: "nanosleep" in Path(f"/proc/{worker.pid}/wchan").read_text(), 10)
        os.close(lock)
        assert worker.wait(60) == 0
