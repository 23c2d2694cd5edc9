"""The style sheet and the scripts of a page. A report holds them, and a server may serve them."""

import logging
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from tempfile import NamedTemporaryFile

from platformdirs import user_cache_path

log = logging.getLogger("shadowcat")

STYLE = "page.css"
LIBRARY = "vega.js"
SCRIPTS = (LIBRARY, "tables.js", "specification.js", "charts.js", "page.js")
"""In the order in which they must run."""

_PACKAGE = "vl-convert-python"
_NOTICE = """Vega, Vega-Lite and Vega-Embed: copyright University of Washington Interactive Data
Lab, under the BSD 3-Clause licence, whose terms follow. They include D3, copyright Mike Bostock,
under the ISC licence. Bundled by vl-convert:"""
_BUNDLE = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"
_END = "\n// end of the bundle\n"


@cache
def asset(name: str) -> str:
    """The text of `STYLE`, or of one of the `SCRIPTS`."""
    if name == LIBRARY:
        return _library()
    return (resources.files("shadowcat.report") / "static" / name).read_text("utf-8")


def _library() -> str:
    """Bundling takes over a second, so the bundle is kept in the user's cache, if there is one."""
    path = user_cache_path("shadowcat") / f"vega-{metadata.version(_PACKAGE)}.js"
    with suppress(OSError, UnicodeError):
        if (kept := path.read_text("utf-8")).endswith(_END):
            return kept
    try:
        bundle = _bundled()
    except (OSError, subprocess.CalledProcessError):  # no reason to lose a long run's results
        log.warning("The report has no charts, since %s failed. Install it again.", _PACKAGE)
        return ""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(bundle.encode())
        Path(file.name).replace(path)
    return bundle


def _bundled() -> str:
    """In a process of its own, since the bundler keeps its threads and over 100 MB."""
    code = subprocess.check_output([sys.executable, "-P", "-c", _BUNDLE]).decode()
    licence = metadata.distribution(_PACKAGE).read_text("licenses/LICENSE") or ""
    # As a function, so that its many short names stay out of the page's.
    return f"/*! {_NOTICE}\n\n{licence}*/\n(() => {{{code}\n}})();{_END}"
