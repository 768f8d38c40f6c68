"""Runs the Python of each page, top to bottom, and checks its commands and links."""

import re
import shlex
from pathlib import Path

import pytest

from dlan_tf.cli.main import COMMANDS, build_parser

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    code = "\n".join(blocks(page, "python")).replace("foursquare_nyc", "synthetic_city").replace("epochs=3", "epochs=1")
    exec(compile(code, str(page), "exec"), {"__name__": "page"})


def test_the_commands_parse():
    lines = [
        line for page in PAGES for block in blocks(page, "sh|bash") for line in block.replace("\\\n", "").splitlines()
    ]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("dlan ") and "[" not in line]
    assert {command[0] for command in commands} == set(COMMANDS)
    for command in commands:
        build_parser().parse_args(command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
