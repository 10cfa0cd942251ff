import io
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest
import soundfile

from lemas_tools.report.page import Report

SAMPLE_RATE = 16_000


class Page(HTMLParser):
    """The page as a tree. Building it fails on a tag that is closed out of order."""

    VOID_TAGS = ("meta", "link", "img", "br")

    def __init__(self, source):
        super().__init__()
        self.source, self._tree = source, TreeBuilder()
        self.feed(source)
        self.root = self._tree.close()

    def handle_starttag(self, tag, attributes):
        self._tree.start(tag, dict(attributes))
        if tag in self.VOID_TAGS:
            self._tree.end(tag)

    def handle_endtag(self, tag):
        assert self._tree.end(tag).tag == tag

    def handle_data(self, data):
        self._tree.data(data)

    def __getitem__(self, name):
        return self.root.find(f".//*[@id='{name}']")

    @property
    def cards(self):
        return {get_text(card.find(".//h3")): card for card in self.root.iter("article")}

    def get_ranking(self, measure):
        tab = self.root.find(f".//button[@data-measure='{measure}']")
        return [get_text(self[card].find(".//h3")) for card in tab.get("data-cards").split()]

    def get_rows(self, section):
        return [[get_text(cell) for cell in row] for row in self[section].iter("tr")]


def get_text(element):
    return " ".join("".join(element.itertext()).split())


def find_by_class(element, name):
    return [node for node in element.iter() if name in node.get("class", "").split()]


def decode_data_url(element):
    return io.BytesIO(b64decode(element.get("src").partition(",")[2]))


def generate_tone(hz, seconds, level=0.3):
    return level * np.sin(2 * np.pi * hz * np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE)


@pytest.fixture
def wav(tmp_path):
    def write(*parts, name="clip.wav"):
        soundfile.write(tmp_path / name, np.concatenate(parts), SAMPLE_RATE)
        return str(tmp_path / name)

    return write


@pytest.fixture(scope="session")
def render_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"

    def write(records, summary=None, title="Report", worst=12):
        report = Report(title, worst)
        for record in records:
            report.add(record)
        report.write(path, summary)
        return Page(path.read_text(encoding="utf-8"))

    return write
