"""Runs the examples in the pages about the commands, and follows every page's links."""

import re
import shlex
import shutil

import onnx
import pytest
from cli_support import ROOT, succeed
from decoders import decoder
from support import require_driver

from clmlc.tools import cli, opt

PROGRAMS = {"clmlc": cli.main, "clml-opt": opt.main}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_WITH_EXAMPLES = ("cli", "clml-opt", "decoding", "profiling", "sizes")


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in _WITH_EXAMPLES)])
def test_the_examples_run(page, tmp_path, monkeypatch):
    require_driver("Intel")
    require_driver("Portable")
    shutil.copytree(ROOT / "examples" / "digits", tmp_path / "examples" / "digits")
    onnx.save(decoder(grouped=True), tmp_path / "decoder.onnx")
    monkeypatch.chdir(tmp_path)
    commands = 0
    text = (ROOT / page).read_text("utf-8")
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(code, {"__name__": "example"})
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *words = shlex.split(line, comments=True)
            if program in PROGRAMS:
                succeed(*words, main=PROGRAMS[program])
                commands += 1
    assert commands


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
