"""What the console's tests share: the hosts that they ask for, and the steps of a person at the page."""

import contextlib
import http.server
import signal
import threading
from pathlib import Path

from playwright.sync_api import expect as see

LOOK_ALIKE = "xn--pple-43d.test"  # its first letter is Cyrillic
INTERNATIONAL = "xn--bcher-kva.test"
LONG = "files.test." + "a" * 60 + "." + "b" * 60 + ".elsewhere.test"
HOSTS = ["files.test", "mirror.test", "tracker.test", LOOK_ALIKE, INTERNATIONAL, LONG]
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


class Site(http.server.BaseHTTPRequestHandler):
    """What the pinned names lead to, and the home of the other approval UI."""

    def do_GET(self):
        body = (
            Path(__file__).with_name("approval_ui.html").read_bytes() if self.path == "/ui" else b"fetched\n"
        )
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serve_site():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def submit_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def sign_in(page, key, address=""):
    page.goto(f"/#/{address}")
    submit_key(page, key)
    see(button(page, "Sign out")).to_be_visible()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def card(page, host):
    return page.get_by_role("article", name=f"{host}:80", exact=True)


def rows(page, section=None):
    return (page.get_by_role("region", name=section) if section else page).locator("tbody tr")


def fetch(scope, host):
    return scope.run(f"wget -qO- http://{host}/", background=True)


def ask(page, scope, *hosts):
    """Starts a command for each host in turn, and gives them once they are all on the page."""
    commands = []
    for host in hosts:
        commands.append(fetch(scope, host))
        see(card(page, host)).to_be_visible()
    return commands


@contextlib.contextmanager
def server_away(stack):
    """The supervisor is paused meanwhile, or it would bring the server back at once."""
    stack.process.send_signal(signal.SIGSTOP)
    try:
        stack.kill("server", wait=False)
        yield
    finally:
        stack.process.send_signal(signal.SIGCONT)
