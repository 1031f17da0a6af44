"""A Griffe extension that shows the docstrings' examples as code. To Markdown, >>> would start a quotation."""

import re

import griffe


class Fences(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            text = obj.docstring.value.replace("  # doctest: +SKIP", "")
            obj.docstring.value = re.sub(r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text)
