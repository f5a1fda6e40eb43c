"""The only reader of settings.SNOWFLAKE."""

import difflib
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from django.conf import ENVIRONMENT_VARIABLE, settings
from django.core.exceptions import ImproperlyConfigured

from .core.bits import Bits
from .core.layout import PRESETS, Layout, as_layout, bits_of, to_unix_ms
from .core.text import pasted_id

_in_project = False


@dataclass(frozen=True, kw_only=True)
class Config:
    layout: Layout
    names_layout: bool
    worker_id: int | None
    lease_pool: Sequence[int]
    lease_database: str
    names_lease_database: bool
    lease_table: str
    lease_ttl: float
    lease_timeout: float
    lease_idle: float | None
    state_dir: Path | None
    drf_string_ids: bool | None  # None leaves it to the size of each layout's IDs.
    keep_counting: Mapping[str, str]  # The name of Django's field, for an app or a model.
    widen: tuple[str, ...]  # Labels of fields, with the model's name in lower case.
    shards: tuple[str, ...]  # The database alias of each logical shard.
    ticket_servers: tuple[str, ...]
    ticket_block: int
    ticket_skip: int
    public_id_keys: tuple[bytes, ...] = field(repr=False)

    @property
    def bits(self) -> Bits:
        return bits_of(self.layout)

    @property
    def schema(self) -> str:
        """Return the schema in which our tables belong on PostgreSQL."""
        return self.lease_table.rpartition(".")[0] or "public"

    @property
    def state_file(self) -> Path:
        return Path(self.state_dir or "", f"worker-{self.worker_id}.state")

    @property
    def leased_ids(self) -> Sequence[int]:
        """Return the worker IDs of the pool that are given out on leases."""
        return self.lease_pool[: len(self.lease_pool) - len(self.lease_pool) // 8]

    @property
    def shared_ids(self) -> Sequence[int]:
        """Return the last eighth of the pool, from which processes without a lease borrow."""
        return self.lease_pool[len(self.leased_ids) :]

    @cached_property
    def shards_by_database(self) -> dict[str, frozenset[int]]:
        numbered = list(enumerate(self.shards))
        return {db: frozenset(n for n, alias in numbered if alias == db) for db in {*self.shards}}


@dataclass(frozen=True, slots=True)
class Problem:
    message: str
    hint: str
    unknown_key: bool = False


_HINTS = {
    "LAYOUT": "Give a preset's name or a Layout.",
    "EPOCH": 'Give a past time, such as "2025-01-01T00:00:00+00:00".',
    "LEASE_DATABASE": "Give a key of DATABASES.",
    "LEASE_TABLE": 'Give "table" or "schema.table".',
    "LEASE_TTL": "Give seconds, such as 60.",
    "LEASE_TIMEOUT": "Give seconds, such as 5.",
    "LEASE_IDLE": "Give seconds, such as 120.",
    "STATE_DIR": "Give an absolute path on a local disk.",
    "DRF_STRING_IDS": "Give True or False.",
    "KEEP_COUNTING": 'Give each app or model the key that it has, as in {"shop": "AutoField"}.',
    "WIDEN": 'List fields, as in ["taggit.TaggedItem.object_id"].',
    "SHARDS": 'Map every shard from 0 up to one database, as in {"0-499": "a", "500-999": "b"}.',
    "TICKET_SERVERS": "List 1 to 16 keys of DATABASES.",
    "TICKET_BLOCK": "Give a number from 1 to 1000000000.",
    "TICKET_SKIP": "Give a whole number from 0 to a million million, such as 1000000.",
    "PUBLIC_ID_KEYS": "List secrets such as secrets.token_urlsafe(32) makes.",
}
_NO_STATE_DIR = Problem(
    'SNOWFLAKE["WORKER_ID"] needs SNOWFLAKE["STATE_DIR"]. Processes that share a worker ID keep '
    "their IDs apart through one file, so every account on this host has to use the same folder.",
    "Name a lasting local folder that all of them can write. If this host has issued IDs already, "
    "name the folder that has its file worker-<ID>.state.",
)


@cache
def get() -> Config:
    """Return the settings in force, or raise ImproperlyConfigured."""
    config, problems = read()
    if problems:
        raise ImproperlyConfigured(" ".join(f"{p.message} {p.hint}" for p in problems))
    return config


def layout() -> Layout:
    """Return the project's layout, or the default one outside a Django project."""
    global _in_project  # noqa: PLW0603 - Asking Django each time would slow decode().
    if _in_project or settings.configured or os.environ.get(ENVIRONMENT_VARIABLE):
        _in_project = True
        return get().layout
    return PRESETS["twitter"]


@cache
def read() -> tuple[Config, list[Problem]]:
    """Parse the settings. A bad value is reported, and its default stands in."""
    given = getattr(settings, "SNOWFLAKE", {})
    problems = []
    if not isinstance(given, Mapping):
        problems.append(Problem("SNOWFLAKE is not a dict.", 'Write SNOWFLAKE = {"KEY": value}.'))
        given = {}
    known, hints = [], dict(_HINTS)

    def value(key: str, default: Any, parse: Callable[..., Any], *args: object) -> Any:
        known.append(key)
        raw = given.get(key)
        raw = raw.strip() if isinstance(raw, str) else raw
        if raw is None or raw == "":  # What an unset environment variable gives.
            return default
        try:
            return parse(raw, *args)
        except (ValueError, TypeError, OverflowError) as error:
            problems.append(Problem(f'SNOWFLAKE["{key}"] is invalid: {error}.', hints[key]))
            return default

    named_layout = value("LAYOUT", None, _layout)
    chosen = named_layout or PRESETS["twitter"]
    chosen = value("EPOCH", chosen, _with_epoch, chosen)
    workers = range(bits_of(chosen).backdating_worker)
    hints["WORKER_ID"] = (
        f"This layout has the worker IDs 0 to {len(workers) - 1}; the next is kept for backdating."
        if workers
        else "This layout has no worker bits, so remove the setting."
    )
    hints["LEASE_POOL"] = f'Give a range, or text such as "0-99". {hints["WORKER_ID"]}'
    named_database = value("LEASE_DATABASE", None, _alias)
    lease_database = named_database or "default"
    ticket_block = value("TICKET_BLOCK", 10_000, _integer, range(1, 10**9 + 1))
    config = Config(
        layout=chosen,
        names_layout=named_layout is not None,
        worker_id=value("WORKER_ID", None, _integer, workers),
        lease_pool=value("LEASE_POOL", workers, _numbers, workers),
        lease_database=lease_database,
        names_lease_database=named_database is not None,
        lease_table=value("LEASE_TABLE", "django_snowflake_lease", _table),
        lease_ttl=value("LEASE_TTL", 60.0, _seconds),
        lease_timeout=value("LEASE_TIMEOUT", 5.0, _seconds),
        lease_idle=value("LEASE_IDLE", None, _seconds),
        state_dir=value("STATE_DIR", None, _folder),
        drf_string_ids=value("DRF_STRING_IDS", None, _switch),
        keep_counting=value("KEEP_COUNTING", {}, _counters),
        widen=value("WIDEN", (), _field_labels),
        shards=value("SHARDS", (), _shards, chosen),
        ticket_servers=value("TICKET_SERVERS", (lease_database,), _aliases),
        ticket_block=ticket_block,
        # The default is enough for a hundred lost blocks.
        ticket_skip=value("TICKET_SKIP", max(1_000_000, 100 * ticket_block), _ticket_skip),
        public_id_keys=value("PUBLIC_ID_KEYS", (), _secrets),
    )
    if config.worker_id is not None and config.state_dir is None:
        problems.append(_NO_STATE_DIR)
    for key in given:
        if key not in known:
            close = difflib.get_close_matches(str(key).upper(), known, n=1)
            hint = f'Did you mean "{close[0]}"?' if close else f"The keys are {', '.join(known)}."
            problems.append(Problem(f"SNOWFLAKE has the unknown key {key!r}.", hint, True))
    return config, problems


def _with_epoch(raw: object, layout: Layout) -> Layout:
    epoch = to_unix_ms(raw)
    if str(raw).isdecimal() and 0 < epoch < 10**10:
        raise ValueError(f"{raw} is too small for Unix milliseconds; it may be seconds or a date")
    if epoch > time.time() * 1000:
        raise ValueError(f"{raw} is in the future")
    return _layout(replace(layout, epoch=epoch))


def _layout(raw: Layout | str) -> Layout:
    layout = as_layout(raw)
    if (
        not isinstance(raw, str)
        and layout.epoch <= time.time() * 1000 < bits_of(layout).first_dated_at
    ):
        raise ValueError(
            "the epoch is so recent that IDs would be as small as a counter's, and so have no "
            "time; move it back by an hour"
        )
    return layout


def _integer(raw: object, allowed: range) -> int:
    if isinstance(raw, bool) or not isinstance(raw, int | str) or not str(raw).strip().isdecimal():
        raise ValueError(f"{raw!r} is not a whole number of 0 or more")
    if int(raw) not in allowed:
        raise ValueError(f"{raw} is out of range")
    return int(raw)


def _ticket_skip(raw: object) -> int:
    """Read a number that may have thousands separators, such as "100,000"."""
    with suppress(ValueError):
        raw = pasted_id(raw)
    return _integer(raw, range(10**12 + 1))


def _numbers(raw: object, allowed: range) -> range:
    """Read a range, a single number, or inclusive text such as "0-511"."""
    if not isinstance(raw, range):
        match = re.fullmatch(r"(\d+)(?:\s*[-\u2013]\s*(\d+))?", str(raw).strip())
        if not match:
            raise ValueError(f"{raw!r} is not a range")
        raw = range(int(match[1]), int(match[2] or match[1]) + 1)
    if not raw:
        raise ValueError("the range is empty")
    _integer(raw[0], allowed)
    _integer(raw[-1], allowed)
    return raw


def _shards(raw: object, layout: Layout) -> tuple[str, ...]:
    if not layout.shard_bits:
        raise ValueError('the layout has no shard bits, unlike "sharded" and "instagram"')
    if not isinstance(raw, Mapping):
        raise ValueError(f"{raw!r} is not a dict")
    aliases: dict[int, str] = {}
    for shards, alias in raw.items():
        numbers = _numbers(shards, range(bits_of(layout).size["shard"]))
        if twice := [shard for shard in numbers if shard in aliases]:
            raise ValueError(f"the ranges overlap from shard {twice[0]} to {twice[-1]}")
        aliases |= dict.fromkeys(numbers, _alias(alias))
    if gap := [shard for shard in range(max(aliases, default=0)) if shard not in aliases]:
        raise ValueError(f"there is a gap of {len(gap)} shards, the first being {gap[0]}")
    return tuple(aliases[shard] for shard in sorted(aliases))


def _counters(raw: object) -> dict[str, str]:
    if not isinstance(raw, Mapping):
        raise ValueError(f"{raw!r} is not a dict")
    counters = {}
    for label, path in raw.items():
        kind = str(getattr(path, "__name__", path)).strip().rpartition(".")[2]
        if kind not in ("SmallAutoField", "AutoField", "BigAutoField"):
            raise ValueError(f"{path!r} is not AutoField, BigAutoField or SmallAutoField")
        app_label, dot, model_name = str(label).strip().partition(".")
        counters[app_label + dot + model_name.lower()] = kind
    return counters


def _field_labels(raw: object) -> tuple[str, ...]:
    labels = []
    for label in _strings(raw):
        if label.count(".") != 2:
            raise ValueError(f"{label!r} is not app_label.Model.field")
        app_label, model_name, field_name = label.split(".")
        labels.append(f"{app_label}.{model_name.lower()}.{field_name}")
    return tuple(labels)


def _strings(raw: object) -> list[str]:
    """Read a list, or text with commas. No message here may quote it, since it may be secret."""
    raw = raw.split(",") if isinstance(raw, str) else raw
    # A set is refused, because its order differs between processes.
    if not isinstance(raw, list | tuple) or not all(isinstance(each, str) for each in raw):
        raise ValueError("it is not a list of strings")
    return [each.strip() for each in raw if each.strip()]


def _seconds(raw: str | float) -> float:
    if isinstance(raw, bool) or not 0.1 <= float(raw) <= 86400:
        raise ValueError(f"{raw!r} is not from 0.1 to 86400 seconds")
    return float(raw)


def _alias(raw: object) -> str:
    if not isinstance(raw, str) or raw not in settings.DATABASES:
        raise ValueError(f"there is no database {raw!r}")
    return raw


def _aliases(raw: object) -> tuple[str, ...]:
    aliases = _strings(raw)
    if not 0 < len(aliases) <= 16:
        raise ValueError(f"it names {len(aliases)} databases")
    if len(set(aliases)) < len(aliases):
        raise ValueError("it names a database twice")
    return tuple(map(_alias, aliases))


def _secrets(raw: object) -> tuple[bytes, ...]:
    for position, secret in enumerate(_strings(raw), 1):
        if len(secret) < 32 or not secret.isprintable():
            raise ValueError(f"secret {position} is not printable text of at least 32 characters")
    return tuple(secret.encode() for secret in _strings(raw))


def _table(raw: str) -> str:
    if not re.fullmatch(r"(\w{1,63}\.)?\w{1,63}", raw, re.ASCII):
        raise ValueError(f"{raw!r} is not a name of up to 63 letters, digits and underscores")
    return raw


def _folder(raw: str) -> Path:
    path = Path(os.path.expanduser(raw))  # noqa: PTH111 - Path's own raises without a home.
    if not path.is_absolute():
        raise ValueError(f"{str(raw)!r} is relative, so processes could each find their own")
    return path


def _switch(raw: object) -> bool:
    words = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
    if str(raw).lower() not in words:
        raise ValueError(f"{raw!r} is neither true nor false")
    return words[str(raw).lower()]
