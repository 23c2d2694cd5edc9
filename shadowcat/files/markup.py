"""XML, read with no document type, and so with no entities."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from shadowcat.errors import InputError


def parse_xml(content: str | bytes, name: str) -> Element:
    """The root. The tags have no namespaces, which differ between a standard's versions."""

    def refuse_doctype(*_: object) -> None:
        raise InputError("the XML has a DOCTYPE, which could define entities", "take it out", name)

    # ElementTree's own parser would read on after that error, and expand the entities.
    parser = expat.ParserCreate(namespace_separator="}")
    builder = TreeBuilder()
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(content, True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        cause = f"the XML is not well formed ({str(error).partition(':')[0]})"
        raise InputError(cause, "export it again", name, getattr(error, "lineno", None)) from None
    root = builder.close()
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
