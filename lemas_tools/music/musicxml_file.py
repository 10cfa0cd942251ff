"""Parse MusicXML, plain or compressed, within limits on its size and nesting."""

import io
import zipfile
import zlib
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring
from xml.parsers import expat

from lemas_tools.errors import RecordError
from lemas_tools.music.score_formats import MAX_SCORE_BYTES
from lemas_tools.music.voice import MAX_NESTING_DEPTH, ScoreFile, create_format_error

_MAX_TAG_COUNT = 2_000_000
_CONTAINER_NAME = "META-INF/container.xml"


def parse_musicxml(file: ScoreFile) -> Element:
    """Return the `score-partwise` element. A timewise score is converted."""
    if file.content.startswith(b"PK"):
        file = file._replace(content=_extract_score(file.content))
    root = _parse_xml(file.decode_text().encode(), "utf-8") if file.encoding else _parse_xml(file.content)
    if root.tag == "score-timewise":
        return _convert_to_partwise(root)
    if root.tag != "score-partwise":
        raise create_format_error(f"its root element is <{root.tag}>, expected MusicXML's <score-partwise>")
    return root


def _extract_score(content: bytes) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            root_file = _parse_xml(_read_member(archive, _CONTAINER_NAME)).find(".//{*}rootfile")
            return _read_member(archive, "" if root_file is None else root_file.get("full-path", ""))
    except (zipfile.BadZipFile, zlib.error, KeyError, OSError, EOFError, RuntimeError, ValueError) as error:
        raise create_format_error(error) from None


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    # zipfile bounds the output of each read for these two methods only, which are those of the standard.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise create_format_error(f"{name} is not compressed with Deflate")
    with archive.open(name) as member:
        content = member.read(MAX_SCORE_BYTES + 1)
    if len(content) > MAX_SCORE_BYTES:
        raise RecordError("too_long", f"is over the limit of {MAX_SCORE_BYTES >> 20} MB when decompressed")
    return content


def _parse_xml(content: bytes, encoding: str | None = None) -> Element:
    def reject_declarations(_name: str, _system_id: object, _public_id: object, has_subset: bool) -> None:
        if has_subset:
            raise create_format_error("its DOCTYPE has declarations, such as entities, which are not read")

    if content.count(b"<") > _MAX_TAG_COUNT:
        raise RecordError("too_long", f"is over the limit of {_MAX_TAG_COUNT:,} XML tags")
    content, validator = content.lstrip(), expat.ParserCreate(encoding)
    validator.StartDoctypeDeclHandler = reject_declarations
    try:
        validator.Parse(content, True)
        root = fromstring(content.decode(encoding) if encoding else content)
    except (expat.ExpatError, ParseError) as error:
        raise create_format_error(f"XML error: {error}") from None
    except (LookupError, ValueError) as error:
        raise RecordError("bad_encoding", f"cannot be decoded ({error}); give --encoding") from None
    level = [root]
    for _ in range(MAX_NESTING_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise create_format_error(f"its elements are nested more than {MAX_NESTING_DEPTH} levels deep")
    return root


def _convert_to_partwise(timewise: Element) -> Element:
    root, parts = Element("score-partwise"), dict[str, Element]()
    root.extend(timewise.findall("part-list"))
    for measure in timewise.iterfind("measure"):
        for contents in measure.iterfind("part"):
            if (part_id := contents.get("id", "")) not in parts:
                parts[part_id] = SubElement(root, "part", id=part_id)
            SubElement(parts[part_id], "measure", measure.attrib).extend(contents)
    return root
