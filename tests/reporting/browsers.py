"""A tab of Chromium or of Firefox, behind the few calls that a reader's actions need.

Playwright cannot drive a stock Firefox, so that one is spoken to in WebDriver BiDi.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from itertools import count

import pytest

PATIENCE = 60  # seconds, for a busy machine
DESKTOP, PHONE = {"width": 1300, "height": 900}, {"width": 390, "height": 844}

# The tables under a node, by title, each with all its lines as a reader sees them.
_TABLES = """within => [...document.querySelectorAll(`${within} section.table`)].map(node => {
  for (const more = node.lastChild; !more.hidden; ) more.click();
  const lines = [...node.querySelectorAll("tr")];
  return [node.ariaLabel, lines.map(line => [...line.cells].map(cell => cell.textContent))];
})"""
_FIND = """([selector, text]) => [...document.querySelectorAll(selector)]
  .find(node => node.textContent.includes(text))"""


def program(*names):
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        reason = f"the explorer's tests need {' or '.join(names)} on the PATH"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return found


class Tab:
    """A subclass has `goto`, `run`, `point`, `keys` and `close`, and lists its `faults`."""

    def wait(self, function, argument=None):
        end = time.monotonic() + PATIENCE
        while not (found := self.run(function, argument)):
            assert time.monotonic() < end, (function, argument, self.faults, self.text("aside"))
            time.sleep(0.03)
        return found

    def open(self, path, address=""):
        self.goto("about:blank")
        self.goto(path.as_uri() + address)
        self.wait("() => document.body.dataset.ready")

    def text(self, selector):
        return self.run("selector => document.querySelector(selector).textContent", selector)

    def says(self, text, selector="aside"):
        self.wait(f"pair => Boolean(({_FIND})(pair))", [selector, text])

    def tables(self, within):
        self.wait("selector => !document.querySelector(selector)", "[aria-busy]")
        return self.run(_TABLES, within)

    def box(self, selector, text="", scroll=True):
        """Where the first such node is on the screen, once it has been brought there."""
        self.says(text, selector)
        return self.run(
            f"""([pair, scroll]) => {{
              const node = ({_FIND})(pair);
              if (scroll) node.scrollIntoView({{ block: "center" }});
              return node.getBoundingClientRect().toJSON();
            }}""",
            [[selector, text], scroll],
        )

    def press(self, selector, text="", across=0.5, down=0.5):
        """With the mouse, or on a phone with a finger."""
        box = self.box(selector, text)
        self.point(box["x"] + across * box["width"], box["y"] + down * box["height"])

    def choose(self, name, text):
        self.run(
            """([name, text]) => {
              const menu = document.querySelector(`select[aria-label="${name}"]`);
              menu.selectedIndex = [...menu.options].findIndex(x => x.text.startsWith(text));
              menu.dispatchEvent(new Event("change"));
            }""",
            [name, text],
        )

    def search(self, text):
        self.press(".search input")
        self.wait("() => document.activeElement.matches('.search input')")
        self.run("() => document.activeElement.select()")
        self.keys(text)
        self.wait("() => !document.querySelector('.matches').hidden")


class ChromiumTab(Tab):
    def __init__(self, browser, phone=False):
        size, self.phone, self.faults = PHONE if phone else DESKTOP, phone, []
        self.page = browser.new_page(viewport=size, has_touch=phone, is_mobile=phone)
        for event in "console", "pageerror", "dialog":
            self.page.on(event, lambda fault: self.faults.append(fault))
        self.goto, self.run, self.close = self.page.goto, self.page.evaluate, self.page.close
        self.keys = self.page.keyboard.insert_text

    def point(self, x, y):
        if self.phone:
            self.page.touchscreen.tap(x, y)
        else:
            self.page.mouse.move(x, y)
            self.page.mouse.click(x, y, delay=80)

    def swipe(self, x, y, distance):
        session = self.page.context.new_cdp_session(self.page)
        for kind, step in ("Start", 0), *(("Move", i / 5) for i in range(1, 6)), ("End", None):
            points = [] if step is None else [{"x": x, "y": y - step * distance}]
            session.send(
                "Input.dispatchTouchEvent", {"type": "touch" + kind, "touchPoints": points}
            )


class FirefoxTab(Tab):
    def __init__(self, firefox, phone=False):
        self.send, self.phone, self.faults = firefox.send, phone, firefox.faults
        self.at = {"context": self.send("browsingContext.create", type="tab")["context"]}
        self.send("browsingContext.setViewport", **self.at, viewport=PHONE if phone else DESKTOP)

    def goto(self, address):
        self.send("browsingContext.navigate", **self.at, url=address, wait="complete")

    def close(self):
        self.send("browsingContext.close", **self.at)

    def run(self, function, argument=None):
        code = f"(async () => JSON.stringify([await ({function})({json.dumps(argument)})]))()"
        found = self.send("script.evaluate", expression=code, target=self.at, awaitPromise=True)
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])[0]

    def _act(self, source, *actions):
        self.send("input.performActions", **self.at, actions=[source | {"actions": actions}])

    def point(self, x, y):
        kind = "touch" if self.phone else "mouse"
        self._act(
            {"type": "pointer", "id": kind, "parameters": {"pointerType": kind}},
            {"type": "pointerMove", "x": round(x), "y": round(y)},
            {"type": "pointerDown", "button": 0},
            {"type": "pause", "duration": 80},
            {"type": "pointerUp", "button": 0},
        )

    def keys(self, text):
        strokes = ({"type": kind, "value": x} for x in text for kind in ("keyDown", "keyUp"))
        self._act({"type": "key", "id": "keys"}, *strokes)


class Firefox:
    def __init__(self, socket):
        self.socket, self.numbers, self.faults = socket, count(1), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.numbers), "method": method, "params": params}))
        while (answer := json.loads(self.socket.recv(PATIENCE)))["type"] == "event":
            self.faults += [answer["params"]] * (answer["params"]["level"] == "error")
        assert answer["type"] == "success", answer
        return answer["result"]


@contextmanager
def firefox(profile, phone):
    """Whether its pointer is a finger is a setting of the whole browser. It looks up no host."""
    from websockets.sync.client import connect

    pointer = 1 if phone else 6  # coarse; or fine, and able to hover
    settings = {"ui.primaryPointerCapabilities": pointer, "ui.allPointerCapabilities": pointer}
    settings |= {"dom.w3c_touch_events.enabled": int(phone), "network.dns.disabled": True}
    lines = (f'user_pref("{name}", {json.dumps(x)});\n' for name, x in settings.items())
    (profile / "user.js").write_text("".join(lines))
    flags = "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"
    command = [program("firefox", "firefox-esr"), *flags]
    # In a group of its own, since the command may be a script that the browser would outlive.
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            address = next(filter(None, (re.search(r"ws://\S+", x) for x in process.stderr)))
            with connect(address[0] + "/session", max_size=None, proxy=None) as socket:
                yield Firefox(socket)
        finally:
            os.killpg(process.pid, signal.SIGTERM)
