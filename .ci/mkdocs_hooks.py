"""What the built manual has besides docs/: the API reference, and the files that pages link to."""

import ast
import logging
import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page
from pymdownx.slugs import slugify

from rlkit.common.internal import public_modules

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
SOURCE = "source/"  # where the site keeps the files from outside docs/
LINK = re.compile(r"(?<=\]\()(?!\w+:)([^()\s#]+)(?=[#)])")
FETCHED = re.compile(
    r'<(?:script|link|img|iframe)\b[^>]*\b(?:src|href)="((?:https?:)?//[^"]*)"', re.IGNORECASE
)
# Agent comes first, with the methods of its private base, which an algorithm's author overrides.
AGENTS = """
# rlkit.agent

::: rlkit.agent.Agent
    options: {inherited_members: true, heading_level: 2, show_root_full_path: false}

::: rlkit.agent
    options:
      filters: ["!^_", "!^Agent$"]
      heading_level: 2
      show_root_heading: false
      show_root_toc_entry: false
"""
log = logging.getLogger("mkdocs.hooks")


def on_config(config: MkDocsConfig) -> None:
    config.mdx_configs["toc"]["slugify"] = slugify(case="lower")  # as GitHub names headings
    (reference,) = (entry["API reference"] for entry in config.nav if "API reference" in entry)
    reference += [{name: f"api/{name}.md"} for name in public_modules()]


def on_files(files: Files, config: MkDocsConfig) -> None:
    unread = [DOCS / file.src_uri for file in files.documentation_pages()]
    while unread:
        page = unread.pop()
        for link in LINK.findall(page.read_text("utf-8")):
            target = (page.parent / link).resolve()
            if target.is_file() and _uri(target) not in files.src_uris:
                text = target.read_text("utf-8")
                if target.suffix == ".md":
                    unread.append(target)
                else:
                    text = f"# `{target.relative_to(ROOT)}`\n\n````{target.suffix[1:]}\n{text}````"
                hidden = InclusionLevel.NOT_IN_NAV
                files.append(File.generated(config, _uri(target), content=text, inclusion=hidden))
    for name in public_modules():
        text = AGENTS if name == "rlkit.agent" else f"::: {name}"
        files.append(File.generated(config, f"api/{name}.md", content=text))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    uri = page.file.src_uri
    if uri == "api.md":
        rows = [
            f"| [`{name}`](api/{name}.md) | {_summary(file)} |"
            for name, file in public_modules().items()
        ]
        table = "\n".join(["| Module | Holds |", "|---|---|", *rows])
        return markdown.replace("<!-- modules -->", table)
    home = ROOT / uri.removeprefix(SOURCE) if uri.startswith(SOURCE) else DOCS / uri

    def moved(link: re.Match[str]) -> str:
        target = (home.parent / link[0]).resolve()
        return os.path.relpath(_uri(target), Path(uri).parent) if target.is_file() else link[0]

    return LINK.sub(moved, markdown)


def on_post_page(output: str, page: Page, **_: object) -> None:
    for address in FETCHED.findall(output):
        log.warning(f"{page.file.src_uri} fetches {address}. Keep a copy in docs/ instead.")


def _summary(module: Path) -> str:
    """The first paragraph of its docstring."""
    docstring = ast.get_docstring(ast.parse(module.read_text("utf-8"))) or ""
    return " ".join(docstring.partition("\n\n")[0].split())


def _uri(file: Path) -> str:
    if file.is_relative_to(DOCS):
        return file.relative_to(DOCS).as_posix()
    return SOURCE + file.relative_to(ROOT).as_posix() + ".md" * (file.suffix != ".md")
