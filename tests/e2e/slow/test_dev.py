"""`paddock dev`: what it starts, keeps, restarts and cleans up."""

import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from harness import BUILD, ROOT, Daemon, eventually, expect, problem, run, sql
from harness.leftovers import alive
from harness.programs import environment, read_env


@pytest.fixture(scope="module")
def own(module_stack, tmp_path_factory):
    """Beside the shared stack, and awkward: only root can enter, and the path is too long for a socket."""
    closed = tmp_path_factory.mktemp("closed")
    closed.chmod(0o700)
    return module_stack(folder=closed / ("deep" * 30) / "it's a stack", env={"SUDO_UID": 4321}, fresh=True)


def process_file(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text()


def test_env_file_is_private_and_its_keys_work(own):
    assert set(own.env) == {"PADDOCK_URL", "PADDOCK_KEY", "PADDOCK_OPERATOR_KEY", "PADDOCK_DATABASE_URL"}
    stat = (own.dir / "env").stat()
    assert (stat.st_mode & 0o777, stat.st_uid) == (0o600, 4321)
    assert expect(own.client(own.key).get("/v1/tenant"))["name"] == "dev"
    assert own.client(own.key).scope().sh("id -un; id -u") == "user\n1000\n"


def test_database_is_durable_and_wants_a_password(own):
    assert own.sql("select current_setting('fsync') f, current_setting('synchronous_commit') s") == [
        {"f": "on", "s": "on"}
    ]
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        sql(own.database_url.replace(urlsplit(own.database_url).password, "wrong"), "select 1")


def test_the_clusters_own_settings_apply(stack):
    assert stack.sql("show fsync") == [{"fsync": "off"}]


def test_each_child_has_only_what_it_needs(own):
    admin_password = urlsplit(own.database_url).password
    secrets = [admin_password, own.operator_key, own.key, *own.server_env().values()]
    for child in "server", "worker", "postgres":
        assert ("\nUid:\t0\t" in process_file(own.pid(child), "status")) == (child == "worker")
        assert not any(
            secret in process_file(own.pid(child), "cmdline") + own.log(child) for secret in secrets
        )
    assert not any(secret in process_file(own.pid("worker"), "environ") for secret in secrets)
    assert admin_password not in process_file(own.pid("server"), "environ")


def test_two_stacks_share_nothing(own, stack):
    problem(own.client(stack.key).get("/v1/scopes"), 401, "unauthenticated")
    assert stack.client(stack.key).scope().sh("echo one") == "one\n"


@pytest.mark.parametrize("child", ["server", "worker", "postgres"])
def test_a_child_that_dies_is_restarted(own, child):
    scope = own.client(own.key).scope()
    scope.sh("echo kept > file")
    own.kill(child)
    eventually(lambda: scope.sh("cat file") == "kept\n")


def test_folder_and_port_in_use_are_refused(own, tmp_path):
    same_folder = run("paddock", "dev", "--dir", own.dir, "--listen=127.0.0.1:0")
    assert same_folder.returncode == 1 and "another paddock dev" in same_folder.stderr
    assert read_env(own.dir / "env") == own.env
    same_port = run("paddock", "dev", "--dir", tmp_path, "--listen", own.listen)
    assert same_port.returncode == 1 and "already in use" in same_port.stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "kill"])
def test_keys_and_files_outlive_the_stack(own, how):
    before, children = own.env, [own.pid(child) for child in ("server", "worker", "postgres")]
    scope = own.client(own.key).scope(env={"SEALED": "opened"})
    scope.sh("echo kept > file; sleep 1000 >/dev/null 2>&1 &")
    own.stop(how)
    eventually(lambda: not any(map(alive, children)))
    # As in a shell that has read the env file.
    own.extra_env = before
    own.start()
    assert own.env == before
    assert scope.sh("cat file; echo $SEALED") == "kept\nopened\n"


def test_a_lost_key_is_replaced(own):
    tenant = own.client(own.key)
    old, me = own.key, expect(tenant.get("/v1/whoami"))
    expect(tenant.with_key(role="admin").delete(f"/v1/keys/{me['key_id']}"), 204)
    own.restart()
    assert own.key != old
    assert expect(own.client(own.key).get("/v1/whoami"))["tenant_id"] == me["tenant_id"]


def test_external_database(new_stack, postgres):
    url = postgres.database()
    stack = new_stack(env={"PADDOCK_DATABASE_URL": url}, fresh=True)
    assert stack.database_url == url and not (stack.dir / "postgres").exists()
    record = stack.client(stack.key).scope().run("true")
    assert sql(url, "select id from reporting.commands") == [{"id": record["id"]}]
    assert postgres.password not in process_file(stack.pid("worker"), "environ")


def test_a_child_that_cannot_start_ends_the_stack_with_its_reason(postgres, tmp_path):
    env = {"PADDOCK_DATABASE_URL": postgres.database()}
    done = run("paddock", "dev", "--dir", tmp_path, "--listen=127.0.0.1:0", "--pin=nonsense", env=env)
    assert done.returncode == 1 and "nonsense" in done.stderr
    assert not list(tmp_path.glob("*.pid")) and not (tmp_path / "env").exists()


def test_an_interrupt_while_starting_leaves_nothing(tmp_path):
    with Daemon("paddock", "dev", "--dir", tmp_path, "--listen=127.0.0.1:0", log=tmp_path / "dev.log") as dev:
        dev.wait_until((tmp_path / "initdb.log").exists)
    assert not list(tmp_path.glob("*.pid")) and not (tmp_path / "env").exists()


@pytest.mark.parametrize("listen", ["7420", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:http"])
def test_bad_listen_address(tmp_path, listen):
    done = run("paddock", "dev", "--dir", tmp_path, "--listen", listen)
    assert done.returncode == 1 and "ADDRESS:PORT" in done.stderr


def test_dev_says_that_it_needs_root(tmp_path):
    # In a user namespace with no map, we are nobody but can still reach the program.
    argv = ["unshare", "--user", BUILD / "paddock", "dev", "--dir", tmp_path]
    done = subprocess.run(argv, env=environment(), capture_output=True, text=True)
    assert done.returncode == 1 and "sudo" in done.stderr


def test_demo():
    done = subprocess.run(
        ROOT / "deploy/demo.sh",
        env=environment({"PADDOCK_BUILD": BUILD}),
        input="",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for line in "uid=1000(user)", "line 3\n", "3 notes", "Sunny", "| allow_temporary", "approval:decide":
        assert line in done.stdout
    assert "The host now has: Hello\nThe token is in none" in done.stdout
