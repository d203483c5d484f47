"""The forms that start a job: check, generate and embed."""

from collections.abc import Sequence

from starlette.responses import Response

from ...core.errors import WiremarkError
from ...core.scheme import get_scheme
from ...service import inputs, profiles, submission
from ...service.inputs import Input, Prompt, Text
from ...service.profiles import ProfileInfo
from ...service.specs import Detect, Embed, Generate, Spec
from ..gate import JSON_BYTES, UPLOAD_BYTES
from .routing import page
from .visit import Visit

PASTED = "Pasted text"


def _start(visit: Visit, spec: Spec, given: Sequence[Input]) -> Response:
    job = submission.submit(visit.caller, spec, inputs.parts(given, spec.reading, carry=True))
    visit.request.app.state.wake()
    return visit.go(f"/jobs/{job}", open="result")


def _text(visit: Visit, advice: str) -> str:
    if "text" not in visit.values:
        raise WiremarkError(advice)
    return visit.values["text"]


def _marking(visit: Visit, kind: str) -> list[ProfileInfo]:
    known = profiles.list_profiles(visit.caller)
    return [info for info in known if info.state == "active" and get_scheme(info.scheme).kind == kind]


@page("GET", "/check")
def check_form(visit: Visit) -> Response:
    known = profiles.list_profiles(visit.caller)
    return visit.show("check", profiles=[info for info in known if info.state != "disabled"])


@page("POST", "/check", form=check_form, limit=UPLOAD_BYTES)
def check(visit: Visit) -> Response:
    given: list[Input] = [*visit.files]
    if "text" in visit.values or not given:
        given.insert(0, Text(id=PASTED, text=_text(visit, "paste a text, or choose at least one file")))
    read = {name: visit.values[name] for name in ("text_column", "id_column") if name in visit.values}
    chosen = visit.values.get("profile", "").split()
    return _start(visit, visit.options(Detect, "text", "profile", *read, read=read, profiles=chosen), given)


@page("GET", "/generate")
def generate_form(visit: Visit) -> Response:
    return visit.show("generate", profiles=_marking(visit, "generate"), defaults=Generate())


@page("POST", "/generate", form=generate_form, limit=JSON_BYTES)
def generate(visit: Visit) -> Response:
    prompt = Prompt(id="Generated text", prompt=_text(visit, "write a prompt"))
    return _start(visit, visit.options(Generate, "text"), [prompt])


@page("GET", "/embed")
def embed_form(visit: Visit) -> Response:
    return visit.show("embed", profiles=_marking(visit, "embed"))


@page("POST", "/embed", form=embed_form, limit=JSON_BYTES)
def embed(visit: Visit) -> Response:
    terms = [term for term in visit.values.get("protect", "").splitlines() if term.strip()]
    text = Text(id=PASTED, text=_text(visit, "paste the text to mark"))
    return _start(visit, visit.options(Embed, "text", protect=terms), [text])
