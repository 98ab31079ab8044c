"""Reading a report back."""

import base64
import io
import re
from html.parser import HTMLParser

from PIL import Image


class Page(HTMLParser):
    """The elements of some HTML, each as its tag and attributes, and the text outside styles."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append({"tag": tag} | dict(attrs))

    def handle_data(self, data):
        if self.cdata_elem != "style":
            self.text += data

    def of_class(self, *names):
        return [e for e in self.elements if set(names) <= set(e.get("class", "").split())]


def cards(path):
    return list(map(Page, re.findall("<section.*?</section>", path.read_text("utf-8"), re.DOTALL)))


def shown_by(layer, card):
    """The picture behind a layer."""
    (variable,) = re.findall(r"var\((--f\d+)\)", layer["style"])
    (data,) = re.findall(rf"{variable}:url\([^,]*,(.*?)\)", card.elements[0]["style"])
    return Image.open(io.BytesIO(base64.b64decode(data)))
