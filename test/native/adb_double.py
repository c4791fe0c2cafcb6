"""Stands in for Android's `adb`, with this machine as the phone.

It follows `adb help`, and the client's source where that is silent: the words after `shell` are
joined and not escaped, and a connection that drops during a command gives the status 0.

ADB_DEVICES holds SERIAL=STATE words. In the folder ADB_DOUBLE, `log` gets each command, `bytes`
what each sends, and `drop`, if it exists, holds a text after which the connection is lost for good.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

HOME = Path(os.environ["ADB_DOUBLE"])


def note(name, line):
    with open(HOME / name, "a") as file:
        print(line, file=file)


def devices():
    words = [] if (HOME / "unplugged").exists() else os.environ["ADB_DEVICES"].split()
    return dict(word.split("=") for word in words)


def forward(remote):
    for line in sys.stdin.buffer:
        note("bytes", len(line))
        if (HOME / "drop").exists() and line.startswith((HOME / "drop").read_bytes()):
            (HOME / "unplugged").touch()
            os._exit(0)
        remote.stdin.write(line)
        remote.stdin.flush()
    remote.stdin.close()


def shell(words):
    while words[0].startswith("-"):
        if words.pop(0) == "-T" and os.environ.get("ADB_OLD_DEVICE"):
            sys.exit("error: device only supports allocating a pty")
    # As on a phone, no signal here reaches it, and it has none of this environment.
    remote = subprocess.Popen(
        ["/bin/sh", "-c", " ".join(words)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd="/",
        env={"PATH": f"{HOME / 'phone'}:{os.defpath}", "HOME": str(HOME)},
        start_new_session=True,
    )
    threading.Thread(target=forward, args=(remote,), daemon=True).start()
    for line in remote.stdout:
        sys.stdout.buffer.write(line.replace(b"\n", os.environb.get(b"ADB_NEWLINE", b"\n")))
        sys.stdout.flush()
    os._exit(remote.wait())


def main(words):
    note("log", json.dumps(words))
    if words == ["devices"]:
        print("List of devices attached")
        print("".join(f"{serial}\t{state}\n" for serial, state in devices().items()))
        return
    option, serial, command, *rest = words
    assert option == "-s"
    if devices().get(serial) != "device":
        sys.exit(f"adb: device '{serial}' not found")
    if command == "push":
        note("bytes", os.path.getsize(rest[0]))
        shutil.copyfile(*rest)
    else:
        assert command == "shell"
        shell(rest)


main(sys.argv[1:])
