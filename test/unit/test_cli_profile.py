"""`clmlc profile` and its reports."""

import csv
import html
import json
import os
import re
import subprocess
from io import StringIO

import pytest
from cli_support import invoke, save_convnet, succeed
from support import require_tool

from clmlc.runtime.profiling.profile import Profile, Row

MARKUP = '</script><img src=x onerror="document.title=1">'
FORMULA = "=1+1\x1b[31m"
PROGRAM = "kernel void conv(int a) {\n  first;\n}\n\nkernel void pool(int a) {\n  second;\n}\n"

# Clicks on the graph's box for the kernel `pool`, zooms in, and reports what the page then holds.
PROBE = """<script>
const count = (selector) => document.querySelectorAll(selector).length;
const text = (id) => document.getElementById(id).textContent;
const width = () => document.querySelector("#timeline svg").width.baseVal.value;
const first = text("source"), narrow = width();
document.querySelectorAll("#graph .box")[2].dispatchEvent(new Event("click", {bubbles: true}));
document.getElementById("zoom").value = 2;
document.getElementById("zoom").dispatchEvent(new Event("input"));
document.title = JSON.stringify({
  first, clicked: text("source"), details: text("details"), zoomed: width() > 3 * narrow,
  fills: [...document.querySelectorAll("#graph .box")].map((box) => box.getAttribute("fill")),
  counts: ["#timeline rect", "#roofline circle", "#graph .edge", ".texture", "img"].map(count),
});
</script>"""


@pytest.fixture
def saved(tmp_path):
    """A profile as the C runner saves one: without rows for waiting."""
    conv = {"kind": "kernel", "backend": "clml", "scope": "global.texture", "program": 0}
    pool = {"kind": "kernel", "backend": "opencl", "scope": "global", "program": 0}
    work = {"flops": 8000, "bytes": 400}
    rows = (
        Row("write x", "transfer", 0, 500, bytes=100, writes=(0,)),
        Row("conv", **conv, **work, start_ns=1000, duration_ns=4000, reads=(0,), writes=(1,)),
        Row("pool", **pool, **work, start_ns=5000, duration_ns=1000, reads=(1,), nodes=(MARKUP,)),
        Row("conv", **conv, **work, start_ns=7000, duration_ns=2000, reads=(1,), nodes=(FORMULA,)),
    )
    path = tmp_path / "saved.json"
    path.write_text(Profile("device", "adreno-740", "fp32", 10_000, rows, (PROGRAM,)).to_json())
    return path


def csv_lines(saved, *options):
    return list(csv.DictReader(StringIO(succeed("profile", saved, "--format=csv", *options).out)))


def times(lines):
    return [(line["name"], int(line["duration_ns"])) for line in lines]


def test_lines_are_in_order_of_time_with_waiting_merged(saved):
    expected = [("write x", 500), ("waiting", 2500), ("conv", 4000), ("pool", 1000), ("conv", 2000)]
    assert times(csv_lines(saved)) == expected


def test_sort_aggregate_and_sum(saved):
    lines = csv_lines(saved, "--sort", "--aggregate", "backend", "--sum")
    assert times(lines) == [
        ("clml", 6000),
        ("waiting", 2500),
        ("opencl", 1000),
        ("transfer", 500),
        ("total", 10_000),
    ]
    assert (lines[0]["count"], lines[0]["gflops"], lines[0]["percent"]) == ("2", "2.667", "60.0")
    assert (lines[-1]["flops"], lines[-1]["bytes"]) == ("24000", "1300")


def test_names_stay_text(saved):
    assert csv_lines(saved)[-1]["nodes"] == f"'{FORMULA}"
    assert r"=1+1\x1b[31m" in succeed("profile", saved).out


def test_a_trace_has_a_named_track_for_each_backend(saved):
    events = succeed("profile", saved, "--format", "trace").json["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    kernels = [(tracks[e["tid"]], e["ts"], e["dur"]) for e in events if e.get("cat") == "kernel"]
    assert kernels == [("clml", 1, 4), ("opencl", 5, 1), ("clml", 7, 2)]


def test_the_page_works_in_chromium(saved, tmp_path):
    page = tmp_path / "page.html"
    succeed("profile", saved, "-o", page)
    page.write_text(page.read_text("utf-8").replace("</body>", f"{PROBE}</body>"), "utf-8")
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={tmp_path / 'browser'}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [require_tool("chromium"), *flags, "--dump-dom", page.as_uri()]
    document = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    state = json.loads(html.unescape(re.search("<title>(.*?)</title>", document)[1]))

    assert state["first"] == "kernel void conv(int a) {\n  first;\n}"
    assert state["clicked"] == "kernel void pool(int a) {\n  second;\n}"
    assert MARKUP in state["details"]
    assert state["zoomed"]
    assert state["counts"] == [7, 3, 3, 2, 0]
    transfer, conv, pool, other_conv = state["fills"]
    assert conv == other_conv
    assert len({transfer, conv, pool}) == 3


def test_a_live_profile_names_every_node_and_reads_back(tmp_path, default_driver):
    model, saved = save_convnet(tmp_path / "net.onnx"), tmp_path / "profile.json"
    succeed("profile", model, "-o", saved)
    kernels = [row for row in json.loads(saved.read_text())["rows"] if row["kind"] == "kernel"]
    nodes = {node for row in kernels for node in row["nodes"]}
    assert nodes == {"first_node", "active_node", "second_node", "y_node"}
    assert all(row["gigabytes_per_second"] > 0 for row in kernels)
    assert "first_node, active_node" in succeed("profile", saved).out


def test_a_live_page_has_measured_roofs_and_each_kernels_own_source(tmp_path, default_driver):
    page = succeed("profile", save_convnet(tmp_path / "net.onnx"), "--format", "html").out
    data = json.loads(re.search('type="application/json">(.*?)</script>', page)[1])
    assert min(data["peak"].values()) > 0
    kernels = [step for step in data["steps"] if step["kind"] == "kernel"]
    assert kernels
    for step in kernels:
        source = data["sources"][f"{step['program']} {step['name']}"]
        (function,) = re.findall(r"\bvoid (\w+)\(", source)
        assert function.startswith(step["name"])
        assert "out0" in source.partition("{")[2]


@pytest.mark.parametrize("text", ["", "[]", '{"format": "clmlc-profile", "version": 1}'])
def test_other_json_is_refused(tmp_path, text):
    (tmp_path / "other.json").write_text(text)
    assert "other.json: not a clmlc profile" in invoke("profile", tmp_path / "other.json").err
