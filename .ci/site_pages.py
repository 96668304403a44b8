"""An MkDocs hook that lays the site out as the repository is, so that the same links serve both."""

import re
from pathlib import Path

from mkdocs.plugins import event_priority
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]


@event_priority(100)
def on_files(files, config):
    for file in [file for file in files if file.src_dir == config.docs_dir]:
        files.remove(file)
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.*")]:
        files.append(File(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, False))
    examples = sorted(ROOT.glob("examples/*.py"))
    pages = {
        f"examples/{p.stem}.md": f"# {p.name}\n\n```python\n{p.read_text()}```" for p in examples
    }
    listed = "".join(f"\n- [{path.stem}]({path.stem}.md)" for path in examples)
    pages["examples/index.md"] = f"# Examples\n{listed}"
    pages["LICENSE.md"] = f"# Licence\n\n```text\n{(ROOT / 'LICENSE').read_text()}```"
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, **page):
    markdown = re.sub(r"(examples/\w+)\.py\)", r"\1.md)", markdown)
    return markdown.replace("(examples)", "(examples/index.md)").replace(
        "(LICENSE)", "(LICENSE.md)"
    )
