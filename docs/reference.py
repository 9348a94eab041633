"""A MkDocs hook that lists the package's names in api.md, and the rule for what is left out."""

import inspect
import re

import griffe

import exactbayes as eb

WITHOUT_MEMBERS = "    options: {members: false, inherited_members: false}\n"


class WithoutInternals(griffe.Extension):
    """A member is left out if it has no docstring, or one that begins with "Internal"."""

    def on_function_instance(self, *, func, **_):
        if func.docstring and func.docstring.value.startswith("Internal"):
            func.docstring = None

    def on_attribute_instance(self, *, attr, **_):
        self.on_function_instance(func=attr)


def section_of(thing):
    if not inspect.isclass(thing):
        return "functions"
    if issubclass(thing, Exception):
        return "errors"
    if issubclass(thing, eb.Distribution) or thing is eb.Mixture:
        return "scalar distributions"
    return "joint distributions" if hasattr(thing, "to_scipy") else "inputs"


def on_page_markdown(markdown, page, **_):
    """Under `<!-- section -->` go its names that the page does not place itself."""
    if page.file.src_uri != "api.md":
        return markdown
    placed = re.findall(r"^::: exactbayes\.(\w+)$", markdown, re.MULTILINE)

    def entries(found):
        names = (x for x in eb.__all__ if x not in placed)
        members = "" if found[1] == "joint distributions" else WITHOUT_MEMBERS
        chosen = (x for x in names if section_of(getattr(eb, x)) == found[1])
        return "\n".join(f"::: exactbayes.{name}\n{members}" for name in chosen)

    return re.sub(r"<!-- ([a-z ]+) -->", entries, markdown)
