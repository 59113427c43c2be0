"""Reads a page as a browser would show it."""

import html.parser


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.text += " " * (tag in ("td", "th"))
        self.sources += [value for name, value in attributes if name in ("src", "href", "onload")]

    def handle_data(self, data):
        self.text += data * (self.lasttag != "style")
