"""Stored profiles: creating, tuning and rotating them, and choosing those that a job uses."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Connection, select, update

from ..core import profiles as core
from ..core.errors import WiremarkError
from ..core.profile import Profile
from ..core.scheme import get_scheme
from ..db.database import Now
from ..db.schema import profiles
from . import named
from .operation import Caller, Model, Name, Options, Role, Time, operation
from .store import Store

DEFAULT_SCHEMES = {"generate": "ssgw", "embed": "synonym"}

Values = dict[str, str | float | bool | None]


class NewProfile(Options):
    name: Name
    scheme: str
    """ssgw or kgw to mark while generating; synonym or dependency to mark existing text."""
    preset: str | None = None
    settings: Values = Field(default={})
    """Such as `model`; those left out take the preset's values."""
    calibrate_on: list[str] = Field(default=[], fail_fast=True)
    """Unmarked documents of the kind that will be scanned."""


class Tuning(Options):
    settings: Values


class ProfileInfo(Model):
    """A profile without its key."""

    name: str
    scheme: str
    state: Literal["active", "retired", "disabled"]
    """A retired profile no longer marks; a disabled one is no longer scanned for either."""
    default_for: Literal["generate", "embed"] | None
    successor: str | None
    format: dict[str, Any]
    settings: dict[str, Any]
    created: Time


_public = [profiles.c[name] for name in ProfileInfo.__annotations__]


def describe(connection: Connection, name: str) -> ProfileInfo:
    return ProfileInfo(**named.find(connection, profiles, name, *_public)._asdict())


def _all(store: Store) -> list[ProfileInfo]:
    with store.db.read() as connection:
        rows = connection.execute(select(*_public).order_by(profiles.c.created, profiles.c.name))
        return [ProfileInfo(**row._asdict()) for row in rows]


def load(store: Store, name: str, settings: Mapping[str, Any] | None = None) -> Profile:
    """The profile with its key, and with `settings` or else its present ones."""
    if name not in store.identities:
        with store.db.read() as connection:
            row = named.find(connection, profiles, name)
        key = store.vault.open(row.sealed_key, f"the key of profile {name}")
        calibration = store.vault.open(row.sealed_calibration, f"the calibration of profile {name}")
        store.identities[name] = Profile(name, row.scheme, key, row.format, row.tokenizer, calibration, {})
    if settings is None:
        with store.db.read() as connection:
            settings = describe(connection, name).settings
    return replace(store.identities[name], settings=settings)


def as_row(store: Store, profile: Profile) -> dict[str, Any]:
    return {
        "name": profile.name,
        "scheme": profile.scheme,
        "state": "active",
        "format": profile.format,
        "settings": profile.settings,
        "tokenizer": profile.tokenizer,
        "created": Now(),
        "sealed_key": store.vault.seal(profile.key, f"the key of profile {profile.name}"),
        "sealed_calibration": store.vault.seal(
            profile.calibration, f"the calibration of profile {profile.name}"
        ),
    }


def save(store: Store, profile: Profile) -> ProfileInfo:
    row = as_row(store, profile)
    with store.db.write() as connection:
        named.add(connection, profiles, **row)
        return describe(connection, profile.name)


def _change(connection: Connection, name: str, **values: Any) -> ProfileInfo:
    connection.execute(update(profiles).where(profiles.c.name == name).values(values))
    return describe(connection, name)


def _check_active(info: ProfileInfo) -> ProfileInfo:
    if info.state != "active":
        advice = f"use its successor {info.successor!r}" if info.successor else "enable it or use another"
        raise WiremarkError(f"profile {info.name!r} is {info.state} and no longer marks; {advice}")
    return info


def for_marking(store: Store, kind: str, name: str | None) -> ProfileInfo:
    """The named profile, or the default for generate or embed, which its first use creates."""
    if name is None:
        return _default(store, kind)
    with store.db.read() as connection:
        info = _check_active(describe(connection, name))
    if (own := get_scheme(info.scheme).kind) != kind:
        raise WiremarkError(f"profile {name!r} uses {info.scheme}, which is for {own}, not {kind}")
    return info


def _default(store: Store, kind: str) -> ProfileInfo:
    name, known = f"default-{DEFAULT_SCHEMES[kind]}", _all(store)
    if not any(info.default_for == kind or info.name == name for info in known):
        row = as_row(store, core.create_profile(name, DEFAULT_SCHEMES[kind]))
        # Another process may have created it meanwhile.
        with suppress(WiremarkError), store.db.write() as connection:
            named.add(connection, profiles, **row)
            _make_default(connection, name, kind)
        known = _all(store)
    for info in known:
        if info.default_for == kind:
            return info
    raise WiremarkError(f"{kind} has no default profile; name one, or run `wiremark profile default NAME`")


def for_scanning(store: Store, names: Sequence[str]) -> list[ProfileInfo]:
    """The named profiles, or else all that are not disabled."""
    if not names:
        if enabled := [info for info in _all(store) if info.state != "disabled"]:
            return enabled
        raise WiremarkError(
            "this store has no enabled profile, so no mark could be found; check WIREMARK_HOME, "
            "WIREMARK_DATABASE_URL or WIREMARK_URL, or run `wiremark profile create`"
        )
    with store.db.read() as connection:
        chosen = [describe(connection, name) for name in dict.fromkeys(names)]
    for info in chosen:
        if info.state == "disabled":
            raise WiremarkError(
                f"profile {info.name!r} is disabled; run `wiremark profile enable {info.name}`"
            )
    return chosen


def _make_default(connection: Connection, name: str, kind: str) -> ProfileInfo:
    connection.execute(update(profiles).where(profiles.c.default_for == kind).values(default_for=None))
    return _change(connection, name, default_for=kind)


@operation("GET", "/profiles", Role.SUBMITTER)
def list_profiles(caller: Caller) -> list[ProfileInfo]:
    return _all(caller.store)


@operation("POST", "/profiles", Role.ADMIN)
def create_profile(caller: Caller, new: NewProfile) -> ProfileInfo:
    """Create a profile with a new, calibrated key."""
    profile = core.create_profile(
        new.name, new.scheme, preset=new.preset, values=new.settings, calibrate_on=new.calibrate_on
    )
    return save(caller.store, profile)


@operation("PATCH", "/profiles/{name}", Role.ADMIN)
def tune_profile(caller: Caller, name: str, tuning: Tuning) -> ProfileInfo:
    """Change how a profile marks. What it has marked stays detectable."""
    settings = core.tune_profile(load(caller.store, name), tuning.settings).settings
    with caller.store.db.write() as connection:
        return _change(connection, name, settings=settings)


@operation("POST", "/profiles/{name}/default", Role.ADMIN)
def make_default_profile(caller: Caller, name: str) -> ProfileInfo:
    """Use this profile for the generate or embed jobs that name none."""
    with caller.store.db.write() as connection:
        info = _check_active(describe(connection, name))
        return _make_default(connection, name, get_scheme(info.scheme).kind)


@operation("POST", "/profiles/{name}/rotate", Role.ADMIN)
def rotate_profile(caller: Caller, name: str) -> ProfileInfo:
    """Retire a profile, and return its successor, which has a new key."""
    taken, stem = {info.name for info in _all(caller.store)}, re.sub(r"\.\d+$", "", name)[:58]
    heir = next(candidate for number in count(2) if (candidate := f"{stem}.{number}") not in taken)
    row = as_row(caller.store, core.successor(load(caller.store, name), heir))
    with caller.store.db.write() as connection:
        old = describe(connection, name)
        if old.successor:
            raise WiremarkError(
                f"profile {name!r} was already rotated; rotate its successor {old.successor!r}"
            )
        state = "disabled" if old.state == "disabled" else "retired"
        _change(connection, name, state=state, successor=heir, default_for=None)
        named.add(connection, profiles, default_for=old.default_for, **row)
        return describe(connection, heir)


@operation("POST", "/profiles/{name}/disable", Role.ADMIN)
def disable_profile(caller: Caller, name: str) -> ProfileInfo:
    """Stop marking with a profile and scanning for it. Its key is kept."""
    with caller.store.db.write() as connection:
        return _change(connection, name, state="disabled", default_for=None)


@operation("POST", "/profiles/{name}/enable", Role.ADMIN)
def enable_profile(caller: Caller, name: str) -> ProfileInfo:
    with caller.store.db.write() as connection:
        return _change(
            connection, name, state="retired" if describe(connection, name).successor else "active"
        )
