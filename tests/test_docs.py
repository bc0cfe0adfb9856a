"""The examples in the README and the docs run, page by page, in a scratch folder.

Python blocks share one namespace. In `sh` blocks, each `dirinet` command must exit with 0. A block with a
`title="name"` is written to that file. The folder starts empty, as a reader's would.
"""

import re
import shlex
from pathlib import Path

import pytest

import dirinet as dn

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("dirinet ")]


def has_examples(page):
    return any(
        kind == "python" or (kind == "sh" and commands(text))
        for kind, _, text in BLOCK.findall(page.read_text())
    )


@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if has_examples(page)], ids=lambda page: page.name)
def test_examples_run(page, run):
    namespace = {}
    for kind, title, text in BLOCK.findall(page.read_text()):
        if title:
            Path(title).write_text(text)
        elif kind == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif kind == "sh":
            for arguments in commands(text):
                status, _, err = run(*arguments)
                assert status == 0, f"dirinet {shlex.join(arguments)}\n{err}"


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())
        ):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                    anchor
                )


def test_the_readme_lists_every_page_and_the_reference_every_name():
    readme, reference = (ROOT / "README.md").read_text(), (ROOT / "docs/reference.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in dn.__all__ if f"`{name}" not in reference] == []
    names = [path.stem for path in (ROOT / "api/cli/commands").glob("[a-z]*.py")]
    assert [name for name in names if f"`{name}" not in reference] == []
