"""Making, tuning and rotating profiles."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from .profile import FORMAT_VERSION, Profile
from .scheme import get_scheme


def create_profile(
    name: str,
    scheme: str,
    *,
    preset: str | None = None,
    values: Mapping[str, Any] | None = None,
    calibrate_on: Iterable[str] = (),
) -> Profile:
    draft = get_scheme(scheme).draft(preset, values or {})
    format = {"version": FORMAT_VERSION, **draft.format}
    return Profile(name, scheme, secrets.token_bytes(32), format, draft.tokenizer, b"", draft.settings)


def tune_profile(profile: Profile, values: Mapping[str, Any]) -> Profile:
    return replace(profile, settings=get_scheme(profile.scheme).tune(profile, values))


def successor(profile: Profile, name: str) -> Profile:
    return replace(profile, name=name, key=secrets.token_bytes(32))
