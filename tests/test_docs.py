"""The README and the manual name only pages, files, commands and config keys that exist."""

import ast
import json
import re
from pathlib import Path
from textwrap import dedent

import pytest
import typer

from livebot.cli.main import build_app
from livebot.config import load_config

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
LEAST_CONFIG = {
    "name": "x",
    "exchange": {"id": "bybit"},
    "symbols": ["BTCUSDT"],
    "timeframe": "1m",
    "strategy": {"builtin": "breakout"},
}

every_page = pytest.mark.parametrize("page", [ROOT / "README.md", *MANUAL], ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text())


def examples(page, *languages):
    return [dedent(code) for language, code in FENCED.findall(page.read_text()) if language in languages]


def quoted(page):
    return re.findall(r"`([^`]+)`", prose(page))


def links(page):
    return re.findall(r"]\((?!https://)([^)]+)\)", prose(page))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def options():
    """By command."""
    commands = typer.main.get_command(build_app()).commands
    return {
        name: {"--help", *(option for each in command.params for option in each.opts + each.secondary_opts)}
        for name, command in commands.items()
    }


def test_the_readme_links_every_page():
    assert {f"docs/{page.name}" for page in MANUAL} <= set(links(ROOT / "README.md"))


@every_page
def test_links_and_paths_lead_somewhere(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
    code = " ".join(quoted(page) + examples(page, "sh"))
    for path in re.findall(r"(?<![\w/])(?:livebot|ports|tests|benchmarks|deploy|config)/[\w/.@*-]+", code):
        assert any(ROOT.glob(path)), path


@every_page
def test_commands_and_their_options_exist(page, options):
    for line in quoted(page) + "\n".join(examples(page, "sh")).splitlines():
        if call := re.match(r"(?:sudo )?livebot (\w+)([^#|>]*)", line):
            assert call[1] in options, line
            assert set(re.findall(r"--[\w-]+", call[2])) <= options[call[1]], line


@every_page
def test_json_examples_are_configs_or_parts_of_one(page, tmp_path):
    for example in examples(page, "json"):
        document = json.loads(example) if example.startswith("{") else LEAST_CONFIG | json.loads(f"{{{example}}}")
        (tmp_path / "config.json").write_text(json.dumps(document))
        assert load_config(tmp_path / "config.json").name == document["name"]


@every_page
def test_python_examples_parse_and_their_imports_exist(page):
    for example in examples(page, "python"):
        for statement in ast.parse(example).body:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                exec(ast.unparse(statement), {})
