"""Runs the examples of the README and the task pages, and follows every page's links."""

import re
import shlex
import shutil
import sys

import exported
import onnx
import pytest
from cli_support import ROOT, succeed
from decoders import decoder
from support import require_driver, require_tool, run_python

from clmlc.tools import cli, opt

PROGRAMS = {"clmlc": cli.main, "clml-opt": opt.main}
README = ROOT / "README.md"
MANUAL = sorted(ROOT.glob("docs/*.md"))
# The tutorial and the page on the architecture have tests of their own.
RUN = ("run", "onnxruntime", "c-runner", "phone", "faster", "wrong-results", "extending", "api")


def run_command(program, *words):
    if program in ("pip", "make"):  # They download packages. `.ci/run` runs them.
        return
    if (program, words[0]) == ("clmlc", "python"):  # It replaces its process.
        run_python("from clmlc.tools.cli import main; raise SystemExit(main())", *words)
    elif program in PROGRAMS:
        succeed(*words, main=PROGRAMS[program])
    elif program == "cmake":  # Without optimisation, the build takes a fraction of the time.
        exported.require_compiler("cc")
        exported.succeed(require_tool("cmake"), *words, CMAKE_BUILD_TYPE="Debug")
    else:
        exported.succeed(sys.executable if program == "python" else program, *words)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in RUN)])
@pytest.mark.thorough
def test_the_examples_run(page, tmp_path, monkeypatch):
    require_driver("Intel")
    require_driver("Portable")
    shutil.copytree(ROOT / "examples" / "digits", tmp_path / "examples" / "digits")
    onnx.save(decoder(grouped=True), tmp_path / "decoder.onnx")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CLMLC_TUNING_DIR", str(tmp_path / "tuning"))
    text = (ROOT / page).read_text("utf-8")
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S)
    assert blocks
    namespace = {"__name__": "example"}
    for language, code in blocks:
        if language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                run_command(*shlex.split(line, comments=True))
        elif "onnxruntime.install()" in code:  # This process may have the real library.
            run_python(code)
        else:
            exec(code, namespace)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    """Of its headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize(
    "page",
    [README, *MANUAL, *sorted(ROOT.glob("examples/*/README.md"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_link_to_a_missing_page_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# A `b`, c\n[1](#a-b-c) [2](a.md#a-b-c) [3](#d) [4](a.md#d) [5](b.md)\n")
    assert broken_links(page) == ["#d", "a.md#d", "b.md"]


def test_the_pages_that_the_source_names_exist():
    folders = ("src", "dialects", "lowering", "passes", "runtime", "tools", "examples")
    files = [
        x for name in folders for x in (ROOT / name).rglob("*") if x.suffix in (".py", ".c", ".h")
    ]
    named = {x for file in files for x in re.findall(r"docs/([\w-]+\.md)", file.read_text("utf-8"))}
    assert "operators.md" in named
    assert named - {page.name for page in MANUAL} == set()


def test_the_readme_lists_every_page():
    readme = README.read_text("utf-8")
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in readme] == []
