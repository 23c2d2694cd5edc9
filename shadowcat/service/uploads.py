"""A model that comes as bytes. It is read in memory, so it can reach no file but its own."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path, PurePosixPath

from shadowcat.errors import InputError, nearest
from shadowcat.files.reading import read_table, read_text
from shadowcat.model.core import Model
from shadowcat.model.settings import parse_model_file
from shadowcat.model.sources import MODEL_FILE, Sources
from shadowcat.service.catalogue import files_to_publish
from shadowcat.service.refusals import Code, Refusal

MOST_FILES = 1000
LARGEST_UNPACKED = 100_000_000
"""In bytes, of all the files of a zip."""
LARGEST_UPLOAD = 32_000_000
"""In bytes, of what is chosen in the console."""
_DAMAGED = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, OSError)


def zip_of(files: Mapping[str, str]) -> bytes:
    """The reverse of `files_of_zip`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def files_of_zip(data: bytes) -> dict[str, str]:
    """What `Catalogue.publish` takes, from a zip of a model's folder or of the files in it."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            # zipfile reads no more of a member than the size that it declares.
            _check_size(len(members), sum(member.file_size for member in members))
            if {m.compress_type for m in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise NotImplementedError("its compression is not deflate")
            uploaded = [(member.filename, _unpacked(archive, member)) for member in members]
    except Refusal:
        raise
    except _DAMAGED as error:
        fix = "zip the model's folder again, with no password"
        raise InputError(f"the zip cannot be read ({str(error)[:100]})", fix) from None
    return files_of_upload(_by_path(uploaded))


def _check_size(files: int, size: int) -> None:
    if files > MOST_FILES or size > LARGEST_UNPACKED:
        raise Refusal(
            Code.TOO_LARGE,
            f"the upload unpacks to more than {MOST_FILES:,} files or {LARGEST_UNPACKED:,} bytes",
            "put only model.toml and its tables in it",
        )


def _size_unpacked(data: bytes) -> int:
    """A workbook is itself a zip."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return max(len(data), sum(member.file_size for member in archive.infolist()))
    except _DAMAGED:
        return len(data)


def _by_path(files: Iterable[tuple[str, bytes]]) -> dict[str, bytes]:
    contents: dict[str, bytes] = {}
    for name, data in files:
        if contents.setdefault(_normal(name), data) != data:
            raise InputError(f"the upload has two different files called {name!r}", "keep one")
    return contents


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        return file.read(member.file_size + 1)  # a size keeps it from unpacking more than that


def files_of_upload(uploaded: Mapping[str, bytes]) -> dict[str, str]:
    """The same from the bytes of each file by its path. The outermost model.toml is the model."""
    contents = _by_path(uploaded.items())
    models = [path for name in contents if (path := PurePosixPath(name)).name == MODEL_FILE]
    depth = min((len(path.parts) for path in models), default=0)
    outermost = [path for path in models if len(path.parts) == depth]
    if len(outermost) != 1:
        cause = f"the upload has {'several files' if models else 'no file'} called {MODEL_FILE}"
        raise InputError(cause, "upload one model, with the tables that it names")

    sizes: list[int] = []

    def load(path: Path) -> bytes:
        name = _normal(posixpath.join(outermost[0].parent, path.as_posix()))
        if name not in contents:
            cause = "the model names this file, and the upload does not hold it"
            near = nearest(name, contents)
            fix = f"add it, or write {near!r} if you meant that" if near else "add it"
            raise InputError(cause, fix, str(path))
        # A file counts each time that it is named, since each is read into a table of its own.
        sizes.append(_size_unpacked(contents[name]))
        _check_size(len(sizes), sum(sizes))
        return contents[name]

    text = read_text(Path(MODEL_FILE), load)
    given = parse_model_file(text, MODEL_FILE)
    sources = Sources.of(given, Path(), MODEL_FILE, text, partial(read_table, load=load))
    return files_to_publish(Model.of(sources))


def _normal(name: str) -> str:
    """Some programs on Windows write a zip's paths with backslashes."""
    return posixpath.normpath(name.replace("\\", "/"))
