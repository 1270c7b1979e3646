"""Building XML documents that hold user-supplied text."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

# XML 1.0 cannot represent these, not even as character references.
_INVALID_CHARACTER_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def add_element(
    parent: Element, tag: str, text: str | None = None, /, **attributes: str
) -> Element:
    element = ElementTree.SubElement(parent, tag, attributes)
    element.text = text
    return element


def format_xml(root: Element) -> str:
    ElementTree.indent(root)
    body = _INVALID_CHARACTER_PATTERN.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'
