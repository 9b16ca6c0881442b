"""Readers for a rendered page and its figure files."""

from xml.etree import ElementTree

from bs4 import BeautifulSoup

from foldwise.report.results import NUMERIC_COLUMNS
from foldwise.tsv import read_tsv


def parse_page(study_directory, name="report.html"):
    return BeautifulSoup((study_directory / name).read_text(encoding="utf-8"), "html.parser")


def get_text(element):
    return " ".join(element.get_text().split())


def read_figure_texts(file):
    return [text.text for text in ElementTree.parse(file).findall(".//{*}text")]


def read_figure_data(study_directory, name, *numeric_columns):
    return read_tsv(study_directory / "figures" / f"{name}.tsv", [*NUMERIC_COLUMNS, *numeric_columns])
