import json
import socket
import subprocess
import time
from contextlib import contextmanager

FIGURES = "rows => rows.map(({figures}) => [figures.value, ...figures.interval ?? []])"
HOSTILE = "<script>document.title='run'</script>"


@contextmanager
def opened(browser, path, address="", width=1150):
    """The page, offline. On leaving, it must have logged nothing and asked for nothing but itself."""
    faults = []
    with browser.new_context(offline=True, viewport={"width": width, "height": 800}) as context:
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda r: r.url.startswith(("data:", path.as_uri())) or faults.append(r.url))
        page.goto(path.as_uri() + address)
        yield page
    assert not faults, faults


@contextmanager
def explored(browser, path, address="", width=1150):
    with opened(browser, path, address, width) as page:
        page.wait_for_selector(".card")
        yield page


def row(page, name, state):
    return page.get_by_role("group", name=name, exact=True).locator(".row").nth(state)


def chips(page):
    return page.locator(".chip button:first-child").all_inner_texts()


_WHEN_READY = """
const card = (name) => document.querySelector(`.card[aria-label="${name}"]`);
const figure = (name) => card(name).querySelector(".row").figures.value;
const pressed = (name) => card(name).querySelector(".row").getAttribute("aria-pressed");
while (!document.querySelector(".card")) await new Promise((resolve) => setTimeout(resolve, 50));
"""


@contextmanager
def firefox(folder):
    """A function that opens a page in the folder and runs a script there.

    Playwright drives only its own build of Firefox, so this speaks Marionette, which every build has.
    """
    (profile := folder / "profile").mkdir()
    (profile / "user.js").write_text('user_pref("marionette.port", 0);', encoding="utf-8")
    port = profile / "MarionetteActivePort"
    command = ["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", profile]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 90
        while not (port.exists() and port.read_bytes()):
            assert time.monotonic() < deadline, "Firefox did not start."
            time.sleep(0.2)
        with (
            socket.create_connection(("127.0.0.1", int(port.read_bytes())), 90) as link,
            link.makefile("rb") as stream,
        ):

            def receive():
                return json.loads(stream.read(int(b"".join(iter(lambda: stream.read(1) or b":", b":")))))

            def send(name, **arguments):
                message = json.dumps([0, 0, f"WebDriver:{name}", arguments])
                link.sendall(f"{len(message)}:{message}".encode())
                *_, error, result = receive()
                assert not error, error
                return result

            def run(address, script):
                send("Navigate", url=f"{folder.as_uri()}/{address}")
                return send("ExecuteScript", script=f"return (async () => {{{_WHEN_READY}{script}}})()")[
                    "value"
                ]

            receive()
            send("NewSession")
            yield run
    finally:
        process.terminate()
        process.wait()
