"""XML, read with no document type, and so with no entities."""

from xml.etree import ElementTree

from shadowcat.errors import InputError


class _WithoutDoctype(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise InputError("the XML has a DOCTYPE, which could define entities", "take it out")


def parse_xml(content: str | bytes, name: str) -> ElementTree.Element:
    """The root. The tags have no namespaces, which differ between a standard's versions."""
    try:
        root = ElementTree.fromstring(content, ElementTree.XMLParser(target=_WithoutDoctype()))
    except InputError as error:
        raise InputError(error.problems[0].cause, error.problems[0].fix, name) from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        line = getattr(error, "position", [None])[0]
        cause = f"the XML is not well formed ({str(error).partition(':')[0]})"
        raise InputError(cause, "export it again", name, line) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
