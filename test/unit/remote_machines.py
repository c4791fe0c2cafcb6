"""This machine as a remote one: behind a stand-in for adb, or behind an sshd of the test's own."""

import contextlib
import getpass
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import exported
from support import require, require_tool

AWKWARD = "-a b'c\"$(touch hacked)`touch hacked`;é=*"
"""A name that a shell would take apart."""


def script(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(["#!/bin/sh", *lines, ""]))
    path.chmod(0o755)
    return path


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def runners_in(folder):
    """The processes that were started from `folder`."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "exe").readlink().parent == folder:
                found.append(int(process.name))
    return found


@dataclass
class Phone:
    home: Path

    @property
    def folder(self):
        return self.home / AWKWARD

    @property
    def commands(self):
        return [json.loads(line) for line in (self.home / "log").read_text().splitlines()]

    def take_bytes_sent(self):
        total = sum(map(int, (self.home / "bytes").read_text().split()))
        (self.home / "bytes").unlink()
        return total

    def drop_at(self, request):
        (self.home / "drop").write_text(request)

    def plug_in(self):
        for name in ("drop", "unplugged"):
            (self.home / name).unlink()


def plug_in_phone(home, monkeypatch):
    double = shlex.join([sys.executable, "-S", str(exported.NATIVE_TESTS / "adb_double.py")])
    script(home / "bin" / "adb", f'exec {double} "$@"')
    script(home / "phone" / "getprop", "echo arm64-v8a")
    monkeypatch.setenv("PATH", str(home / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("ADB_DOUBLE", str(home))
    monkeypatch.setenv("ADB_DEVICES", "R5CT=device")
    monkeypatch.setenv("CLMLC_REMOTE_DIR", str(Phone(home).folder))
    return Phone(home)


@contextlib.contextmanager
def ssh_server(home):
    """Gives a folder for PATH, whose `ssh` knows this server as `board`, and reads no ~/.ssh."""
    client, keygen = require_tool("ssh"), require_tool("ssh-keygen")
    server = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")
    require(server, "sshd is not installed")
    for key in ("host", "user"):
        exported.succeed(keygen, "-q", "-t", "ed25519", "-N", "", "-f", home / key)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (home / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey "{home}/host"
        AuthorizedKeysFile "{home}/user.pub"
        AuthenticationMethods publickey
        PidFile none
        StrictModes no
        PermitUserRC no
        DisableForwarding yes
        SetEnv "HOME={home}"
    """)
    (home / "known_hosts").write_text(f"board {(home / 'host.pub').read_text()}")
    (home / "config").write_text(f"""
        HostName 127.0.0.1
        Port {port}
        User {getpass.getuser()}
        HostKeyAlias board
        IdentityFile "{home}/user"
        IdentitiesOnly yes
        IdentityAgent none
        UserKnownHostsFile "{home}/known_hosts"
        GlobalKnownHostsFile /dev/null
        KexAlgorithms curve25519-sha256
        BatchMode yes
    """)
    (home / ".bashrc").write_text("echo Welcome to the board\n")
    script(home / "bin" / "ssh", f'exec {shlex.join([client, "-F", str(home / "config")])} "$@"')
    command = [server, "-f", home / "sshd_config"]
    tested = subprocess.run([*command, "-t"], capture_output=True, text=True)
    require(tested.returncode == 0, f"sshd cannot start: {tested.stderr}")
    log = home / "sshd.log"
    with subprocess.Popen([*command, "-D", "-E", log]) as process:
        try:
            wait_until(lambda: log.exists() and "Server listening" in log.read_text())
            yield home / "bin"
        finally:
            process.terminate()
