"""Finds Android's tools on this machine."""

import os
import re
import shutil
from pathlib import Path

from clmlc.errors import Error

_NDK_VARIABLES = ("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK")
_API_LEVEL = 26
_TRIPLES = {
    "arm64-v8a": "aarch64-linux-android",
    "armeabi-v7a": "armv7a-linux-androideabi",
    "x86_64": "x86_64-linux-android",
    "x86": "i686-linux-android",
}


def sdk_folders() -> list[Path]:
    """Those that the user names, and then where Android Studio puts it."""
    named = filter(None, map(os.environ.get, ("ANDROID_HOME", "ANDROID_SDK_ROOT")))
    usual = ("Android/Sdk", "Library/Android/sdk", "AppData/Local/Android/Sdk")
    return [*map(Path, named), *(Path(os.path.expanduser("~"), each) for each in usual)]


def ndk_compiler(abi: str) -> list[str]:
    """The start of a command that compiles and links a program for `abi`."""
    if abi not in _TRIPLES:
        raise Error(f"the device's ABI, {abi!r}, is unknown; build clmlc-run, and set CLMLC_RUNNER")
    # Phones with 16 KB pages load nothing else, and NDKs before r28 link for 4 KB.
    return [_clang(), f"--target={_TRIPLES[abi]}{_API_LEVEL}", "-Wl,-z,max-page-size=16384"]


def _clang() -> str:
    if variable := next(filter(os.environ.get, _NDK_VARIABLES), None):
        if found := _clang_in(Path(os.environ[variable])):
            return found
        raise Error(f"{variable} is {os.environ[variable]!r}, which is no NDK; set it to one")
    for sdk in sdk_folders():
        for ndk in (*sorted(sdk.glob("ndk/*"), key=_version, reverse=True), sdk / "ndk-bundle"):
            if found := _clang_in(ndk):
                return found
    raise Error(
        "the Android NDK was not found, and it is needed to build the runner for the phone; "
        "install it and set ANDROID_NDK_HOME, or set CLMLC_RUNNER to a clmlc-run for Android"
    )


def _clang_in(ndk: Path) -> str | None:
    folders = sorted(ndk.glob("toolchains/llvm/prebuilt/*/bin"))
    return next(filter(None, (shutil.which("clang", path=each) for each in folders)), None)


def _version(ndk: Path) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", ndk.name)]
