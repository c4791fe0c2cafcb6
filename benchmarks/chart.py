"""Draws the results that `compare.py --json` saved, as an SVG bar chart on standard output."""

import argparse
import json
from html import escape
from pathlib import Path

ENGINES = {
    "clmlc": ("clmlc", "#0072b2"),
    "onnxruntime": ("ONNX Runtime", "#e69f00"),
    "openvino": ("OpenVINO", "#009e73"),
    "tinygrad": ("tinygrad", "#999999"),
}
WIDTH, LEFT, TOP = 760, 130, 76
BAR, GAP = 15, 12
UNIT = 300
"""The length of the fastest peer's bar."""
LONGEST = 1.7 * UNIT


def text(x, y, content, attributes=""):
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def bars(model, top):
    drawn = {name: each for name, each in model["engines"].items() if name in ENGINES}
    times = {name: each["median_ms"] for name, each in drawn.items() if each["correct"]}
    fastest_peer = min((ms for name, ms in times.items() if name != "clmlc"), default=None)
    yield text(LEFT - 10, top + len(times) * BAR / 2 + 4, model["name"], 'text-anchor="end"')
    for index, (name, ms) in enumerate(times.items()):
        length = UNIT * ms / (fastest_peer or ms)
        label = f"{ms:.3g} ms" + (" (bar cut)" if length > LONGEST else "")
        length, y = min(length, LONGEST), top + index * BAR
        size = f'width="{length:.0f}" height="{BAR - 2}"'
        yield f'<rect x="{LEFT}" y="{y}" {size} fill="{ENGINES[name][1]}"/>'
        yield text(LEFT + length + 6, y + BAR - 4, label, 'font-size="11"')


def chart(report):
    engines = list(report["versions"])
    pitch = len(engines) * BAR + GAP
    height = TOP + pitch * len(report["models"])
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13">'
    )
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield text(12, 20, "Median latency, scaled to the fastest peer", 'font-weight="bold"')
    yield text(12, 38, f"{report['device']}, {report['threads']} threads", 'fill="#555"')
    for index, name in enumerate(engines):
        label, colour = ENGINES[name]
        x = LEFT + index * 130
        yield f'<rect x="{x}" y="50" width="12" height="12" fill="{colour}"/>'
        yield text(x + 17, 61, label)
    yield f'<path d="M{LEFT + UNIT} {TOP - 6}V{height - 6}" stroke="#ccc"/>'
    for index, model in enumerate(report["models"]):
        yield from bars(model, TOP + index * pitch)
    yield "</svg>"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    print("\n".join(chart(json.loads(parser.parse_args().results.read_text(encoding="utf-8")))))
