"""What a database's URL may say: names that are looked up, several addresses and hosts, and libpq's settings.

The name server and the databases are in a network namespace of this file's own, which has no route out. The
programs find that name server through a mount namespace of their own.
"""

import contextlib
import re
import shutil
import signal
import socket
import subprocess
from urllib.parse import quote

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from chaos.authority import Authority
from chaos.network import Network
from harness import BUILD, Client, Daemon, Postgres, eventually, expect, free_port, run, sql
from harness.programs import environment, read_env
from origins import Dns

NAME, OTHER_NAME = "db.paddock.test", "other.paddock.test"
NAME_SERVER = "127.0.0.53"
# getaddrinfo sorts addresses by how much they share with 127.0.0.1, and keeps the order of these.
STANDBY, SILENT, CLOSED, PRIMARY, MOVED = (f"127.0.0.{number}" for number in range(8, 13))
SESSIONS = "select * from pg_stat_activity where application_name = 'paddock-server'"


class Site:
    """An installation whose primary shows a certificate for NAME, and a standby on the same port."""

    def __init__(self, stack):
        stack.enter_context(Network())
        self.dns = stack.enter_context(Dns((NAME_SERVER, 53)))
        self.primary = stack.enter_context(Postgres())
        self.dir, self.port = self.primary.dir, self.primary.port
        self.authority = Authority(self.dir, "authority")
        certificate, key = self.authority.issue(NAME)
        shutil.chown(key, "postgres")
        self.database = self.primary.database()
        self.paddock(self.database, "init", "--dir", self.dir)
        self.primary.stop()
        self.configure(self.primary, f"ssl = on\nssl_cert_file = '{certificate}'\nssl_key_file = '{key}'")
        standby = self.primary.clone()
        stack.callback(shutil.rmtree, standby.dir)
        (standby.dir / "data/standby.signal").touch()
        for cluster, addresses in (self.primary, f"127.0.0.1,{PRIMARY},{MOVED}"), (standby, STANDBY):
            cluster.start(addresses)
        stack.callback(standby.stop)
        stack.enter_context(socket.create_server((SILENT, self.port)))

    @staticmethod
    def configure(cluster, lines):
        with (cluster.dir / "data/postgresql.conf").open("a") as file:
            file.write(lines + "\n")

    def wrapper(self):
        """Runs a program whose look-ups go to our name server, and wait longer for it than any test does."""
        (self.dir / "resolv.conf").write_text(f"nameserver {NAME_SERVER}\noptions timeout:30 attempts:5\n")
        (self.dir / "nsswitch.conf").write_text("hosts: dns\n")
        mounts = " && ".join(
            f"mount --bind {self.dir}/{f}.conf /etc/{f}.conf" for f in ("resolv", "nsswitch")
        )
        return [shutil.which("unshare"), "--mount", "sh", "-c", f'{mounts} && exec "$@"', "-"]

    def url(self, url, host=NAME, **settings):
        trust = {"sslmode": "verify-full", "sslrootcert": self.authority.file}
        return make_conninfo(url, host=host, **trust | settings)

    def server_url(self, host=NAME, **settings):
        return self.url(read_env(self.dir / "server.env")["PADDOCK_DATABASE_URL"], host, **settings)

    def paddock(self, url, *args, **env):
        done = run(*self.wrapper(), BUILD / "paddock", *args, env={"PADDOCK_DATABASE_URL": url} | env)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    @contextlib.contextmanager
    def server(self, url, **env):
        port = free_port()
        env = read_env(self.dir / "server.env") | {"PADDOCK_DATABASE_URL": url} | env
        argv = [*self.wrapper(), BUILD / "paddock-server", f"--listen=127.0.0.1:{port}", "--connections=2"]
        eventually(lambda: not sql(self.database, SESSIONS))
        with Daemon(*argv, log=self.dir / f"server-{port}.log", env=env) as server:
            server.wait_for_port(port)
            server.client = Client(f"http://127.0.0.1:{port}")
            yield server

    def await_sessions(self, server):
        """The pool's two, and the one that listens."""
        server.wait_until(lambda: len(sql(self.database, SESSIONS)) == 3, 60)
        server.wait_until(lambda: server.client.get("/readyz").is_success)

    def end_sessions(self):
        sql(self.database, f"select pg_terminate_backend(pid, 60000) from ({SESSIONS}) as sessions")


@pytest.fixture(scope="module")
def site():
    with contextlib.ExitStack() as stack:
        yield Site(stack)


@pytest.fixture
def zone(site):
    site.dns.zone, site.dns.asked = {NAME: [PRIMARY]}, []
    return site.dns.zone


def await_question(site, name):
    eventually(lambda: name in dict(site.dns.asked))


def test_a_server_answers_and_stops_while_its_resolver_is_silent(site, zone):
    zone[NAME] = None
    with site.server(site.server_url()) as server:
        await_question(site, NAME)
        expect(server.client.get("/healthz", timeout=20), 200)
        server.send_signal(signal.SIGTERM)
        assert server.wait(20) == 0


def test_a_silent_name_for_listening_holds_up_no_request(site, zone):
    zone[OTHER_NAME] = None
    with site.server(site.server_url(), PADDOCK_LISTEN_DATABASE_URL=site.server_url(OTHER_NAME)) as server:
        await_question(site, OTHER_NAME)
        expect(server.client.get("/readyz", timeout=20), 200)


def test_a_server_follows_a_name_and_keeps_its_last_answer_for_when_the_resolver_is_silent(site, zone):
    def peers():
        lines = subprocess.check_output(
            ["ss", "-Htnp", "dport", f":{site.port}"], env=environment(), text=True
        )
        return {line.split()[4] for line in lines.splitlines() if f"pid={server.pid}," in line}

    with site.server(site.server_url()) as server:
        site.await_sessions(server)
        assert peers() == {f"{PRIMARY}:{site.port}"}
        for answer in [MOVED], None:
            zone[NAME] = answer
            site.end_sessions()
            site.await_sessions(server)
            assert peers() == {f"{MOVED}:{site.port}"}


def test_every_address_of_every_host_is_tried(site, zone):
    zone[NAME] = [STANDBY, SILENT, CLOSED, PRIMARY]
    hosts = f"missing.paddock.test,{NAME}"
    with site.server(site.server_url(hosts, connect_timeout=2)) as server:
        login = site.paddock(site.url(site.database, hosts, connect_timeout=2), "dashboard-user", "create")
        assert conninfo_to_dict(login)["host"] == hosts
        site.await_sessions(server)


def test_the_certificate_is_checked_against_the_name(site, zone):
    zone[OTHER_NAME] = [PRIMARY]
    refusal = f'does not match host name \\"{OTHER_NAME}\\"'
    with site.server(site.server_url(OTHER_NAME)) as server:
        server.wait_until(lambda: refusal in server.output())
        assert not sql(site.database, SESSIONS)


def test_a_name_from_a_service_file_holds_up_nothing(site, zone, tmp_path):
    zone[NAME] = None
    settings = conninfo_to_dict(site.server_url())
    (tmp_path / "services").write_text("[ours]\n" + "".join(f"{k}={v}\n" for k, v in settings.items()))
    with site.server("service=ours sslmode=verify-full", PGSERVICEFILE=tmp_path / "services") as server:
        await_question(site, NAME)
        expect(server.client.get("/healthz", timeout=20), 200)


def test_a_call_between_programs_gives_up_on_a_silent_resolver(site, zone, tmp_path):
    """Servers call workers through the same code. The time limit is kept only if the loop goes on turning."""
    zone[OTHER_NAME] = None
    env = read_env(site.dir / "worker.env") | {"PADDOCK_SERVER": f"https://{OTHER_NAME}"}
    argv = [
        *site.wrapper(),
        BUILD / "paddock-worker",
        f"--state-dir={tmp_path}/state",
        "--listen=127.0.0.1:0",
    ]
    with Daemon(*argv, log=tmp_path / "log", env=env) as worker:
        worker.wait_until(lambda: re.search("timed out|timeout", worker.output(), re.I), 60)


def test_new_logins_keep_the_settings_of_the_url(site, zone, tmp_path):
    certificate, key = site.authority.issue("client.paddock.test")
    locked = tmp_path / "locked.key"
    subprocess.run(
        ["openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:a b&c", "-out", locked], check=True
    )
    kept = {
        "options": "-c work_mem=5MB -c TimeZone=Etc/GMT+1",
        "channel_binding": "require",
        "sslcert": str(certificate),
        "sslkey": str(locked),
        "sslrootcert": str(site.authority.file),
        "sslmode": "verify-full",
        "ssl_min_protocol_version": "TLSv1.3",
        "connect_timeout": "7",
        "keepalives_count": "4",
    }
    for_servers = {"sslpassword": "a b&c", "target_session_attrs": "read-write"}
    name = conninfo_to_dict(site.primary.database())["dbname"]
    query = "&".join(f"{k}={quote(v)}" for k, v in (kept | for_servers | {"passfile": "/absent"}).items())
    url = f"postgresql://postgres:{site.primary.password}@[::1]:1,{NAME}:{site.port}/{name}?{query}"
    kept |= {"host": f"::1,{NAME}", "port": f"1,{site.port}", "dbname": name, "sslsni": "0"}

    def settings(login):
        found = conninfo_to_dict(login)
        assert found.pop("user") != "postgres" and found.pop("password") != site.primary.password
        return found

    site.paddock(url, "init", "--dir", tmp_path, PGSSLSNI=0)
    assert settings(read_env(tmp_path / "server.env")["PADDOCK_DATABASE_URL"]) == kept | for_servers
    rotated = site.paddock(url, "rotate", "server-password", PGSSLSNI=0).split("=", 1)[1]
    assert settings(rotated) == kept | for_servers
    with site.server(rotated) as server:
        site.await_sessions(server)

    board = site.paddock(url, "dashboard-user", "create", PGSSLSNI=0)
    assert settings(board) == kept | {"target_session_attrs": "primary"}
    board = make_conninfo(board, host=NAME, hostaddr=PRIMARY, port=site.port, sslpassword="a b&c")
    assert sql(board, "show work_mem") == [{"work_mem": "5MB"}]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("host=" + ",".join(["127.0.0.1"] * 33), "at most 32 hosts"),
        ("host=127.0.0.1,127.0.0.2 port=1,2,3", "as many hosts"),
        ("host=/" + "long" * 64, "too long"),
    ],
    ids=["many", "uneven", "long"],
)
def test_a_list_of_hosts_that_cannot_be_used_is_refused(site, url, cause):
    assert cause in run("paddock", "migrate", env={"PADDOCK_DATABASE_URL": url}).stderr
    with site.server(url) as server:
        server.wait_until(lambda: cause in server.output())
