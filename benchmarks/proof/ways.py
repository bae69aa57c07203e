"""The ways of spending an operator's time. Each is a kind of run, and options for a build and an export."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.proof.worlds import TASKS
from corrnb.errors import Refusal, nearest
from corrnb.recording.logs import KEYBOARD, LEADER


@dataclass(frozen=True)
class Way:
    """What is added to the first demonstrations."""

    name: str
    runs: str = "rewinds"  # Or `none`, `demonstrations`, `takeovers`, or rewinds that are `faulty`.
    build: Mapping[str, Any] = field(default_factory=dict)
    export: Mapping[str, Any] = field(default_factory=dict)
    advised: bool = False  # Whether the report's advice is followed.
    hands: tuple[str, ...] = (KEYBOARD, LEADER)
    tasks: tuple[str, ...] = tuple(TASKS)


_WITHOUT_THE_POLICY = {"words": ("model:wait",), "checks": "warn"}
_BRISK = {"creep_threshold": 2}  # For keys, where there is no policy's pace to bring them to.
_AUDIT: dict[str, Any] = {"runs": "faulty", "hands": (LEADER,), "tasks": ("stack",)}
NOTHING = Way("nothing more", "none", hands=(LEADER,))
DEMONSTRATING = Way("more demonstrations", "demonstrations", hands=(LEADER,))
ALONE = Way(
    "takeovers, the corrections alone", "takeovers", _WITHOUT_THE_POLICY, {"split_at_seams": "all"}, hands=(LEADER,)
)
WHOLE = Way("takeovers, whole runs", "takeovers")
CUT = Way("takeovers, retries cut", "takeovers", {"cut_retries": True})
REWINDING = Way("rewinding and a build")
UNHEEDED = Way("faulty runs, advice ignored", build={"checks": "warn"}, **_AUDIT)
HEEDED = Way("faulty runs, advice followed", advised=True, **_AUDIT)
_DEMONSTRATING, _ALONE = (
    replace(way, build={**way.build, **_BRISK}, hands=(KEYBOARD,)) for way in (DEMONSTRATING, ALONE)
)
WAYS = (NOTHING, DEMONSTRATING, _DEMONSTRATING, ALONE, _ALONE, WHOLE, CUT, REWINDING, UNHEEDED, HEEDED)
TAKEOVERS = (ALONE, WHOLE, CUT)
_SUCCESSORS = {  # The names that a released proof took, by their first words.
    ("nothing else",): NOTHING,
    ("as many more demonstrations", "demonstrations for the same"): DEMONSTRATING,
    ("the corrections alone",): ALONE,
    ("the raw runs",): WHOLE,
    ("a build", "a paced build", "an unpaced build"): REWINDING,
    ("faulty runs, checks off",): UNHEEDED,
    ("faulty runs, less those",): HEEDED,
}


def ways_named(names: str) -> list[Way]:
    """The ways with these names, which have semicolons between them. An empty text means all."""
    known = [way.name for way in WAYS]
    chosen = set()
    for name in filter(None, map(str.strip, names.split(";"))):
        if successor := next((way for starts, way in _SUCCESSORS.items() if name.startswith(starts)), None):
            print(f"{name!r} is no longer measured. {successor.name!r} takes its place.")
        elif name not in known:
            raise Refusal(f"There is no way {name!r}. {nearest(name, known)}")
        chosen.add(successor.name if successor else name)
    return [way for way in WAYS if way.name in chosen or not chosen]
