"""The templates, and writing one as a page that needs no other file."""

import base64
import hashlib
import tempfile
import time
from pathlib import Path

import jinja2

import edgeasd
from edgeasd import wording
from edgeasd.disk import write_atomically
from edgeasd.errors import EdgeasdError
from edgeasd.events.explanation import PART_NAMES
from edgeasd.outputs.terminal import printable
from edgeasd.state.history import epoch_s
from edgeasd.state.sounds import ORIGINS
from edgeasd.web.sighting import SEVERITY_TONES
from edgeasd.web.timeline import KIND_TITLES
from edgeasd.wording import clock

STATIC = Path(__file__).parent / "static"

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("edgeasd.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(
    clock=clock,
    counted=wording.counted,
    duration=wording.duration,
    hertz=wording.hertz,
    moment=wording.moment,
    number=wording.number,
    sentence=wording.sentence,
)
templates.globals.update(
    version=edgeasd.__version__,
    kind_titles=KIND_TITLES,
    part_names=PART_NAMES,
    severity_tones=SEVERITY_TONES,
    epoch_s=epoch_s,
    origins=ORIGINS,
    zone=lambda: time.strftime("%Z"),
    zones=lambda: f"{time.tzname[0]}, or {time.tzname[1]} in summer" if time.daylight else time.tzname[0],
)


def render(template: str, **values: object) -> str:
    """Control characters, and the bytes of a file name that are not UTF-8, become question marks."""
    return printable(templates.get_template(template).render(values))


def check_destination(path: Path) -> None:
    """Fail before the long work, and never write over a recording given here by mistake."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise EdgeasdError(f"{path}: a report's name must end in .html")
    if path.is_dir():
        raise EdgeasdError(f"{path}: cannot write the report: it is a folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise EdgeasdError(f"{path}: cannot write the report: {error.strerror}") from error


def write_page(path: Path, template: str, **values: object) -> None:
    """An earlier page of that name stays whole if this fails."""
    check_destination(path)
    style = "".join((STATIC / name).read_text("utf-8") for name in ("style.css", "reports.css"))
    script = (STATIC / "charts.js").read_text("utf-8")
    policy = (
        "default-src 'none'; img-src data:; media-src data:; base-uri 'none'; form-action 'none'; "
        f"style-src {_digest(style)}; script-src {_digest(script)}"
    )
    page = render(template, style=style, script=script, policy=policy, written_s=time.time(), **values)
    try:
        write_atomically(path, page.encode())
    except OSError as error:
        raise EdgeasdError(f"{path}: cannot write the report: {error.strerror}") from error


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
