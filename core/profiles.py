"""Making, tuning and rotating profiles."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from .calibration import summarise, with_new_key
from .profile import FORMAT_VERSION, Profile
from .scheme import get_scheme


def create_profile(
    name: str,
    scheme: str,
    *,
    preset: str | None = None,
    values: Mapping[str, Any] | None = None,
    calibrate_on: Iterable[str] = (),
    draw: Callable[[int], bytes] | None = None,
) -> Profile:
    """A profile with a new key, calibrated on common prose and on any unmarked documents given.

    `draw` replaces the secure source of keys, and is for experiments only.
    """
    draft = get_scheme(scheme).draft(preset, values or {})
    format = {"version": FORMAT_VERSION, **draft.format}
    keyless = Profile(name, scheme, bytes(32), format, draft.tokenizer, b"", draft.settings)
    return with_new_key(replace(keyless, calibration=summarise(keyless, calibrate_on)), draw=draw)


def tune_profile(profile: Profile, values: Mapping[str, Any]) -> Profile:
    return replace(profile, settings=get_scheme(profile.scheme).tune(profile, values))


def successor(profile: Profile, name: str) -> Profile:
    """The same profile under a new name and key, calibrated on the same documents."""
    return with_new_key(replace(profile, name=name))
