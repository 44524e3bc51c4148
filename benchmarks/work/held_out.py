"""Work that shows whether a gain is general. Do not profile it; if you must, move it to `tuning` and write new work."""

import uuid
from datetime import datetime
from random import Random
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from work.kinds import BOOLEAN, INTEGER, NULL, NUMBER, STRING, Work, array, record


class Click(BaseModel):
    kind: Literal["click"]
    at: datetime
    target: str


class Purchase(BaseModel):
    kind: Literal["purchase"]
    at: datetime
    order: uuid.UUID
    cents: int


Event = Annotated[Click | Purchase, Field(discriminator="kind")]
CLICK = record(kind={"const": "click"}, at=STRING, target=STRING)
PURCHASE = record(kind={"const": "purchase"}, at=STRING, order=STRING, cents=INTEGER)


def events(random: Random) -> list[dict[str, Any]]:
    def event() -> dict[str, Any]:
        at = f"2026-03-{random.randint(10, 28)}T{random.randint(10, 23)}:{random.randint(10, 59)}:00Z"
        if random.random() < 0.7:
            return {"kind": "click", "at": at, "target": f"/shop/{random.randrange(500)}?from=mail"}
        order = str(uuid.UUID(int=random.getrandbits(128), version=4))
        return {"kind": "purchase", "at": at, "order": order, "cents": random.randrange(10**5)}

    return [event() for _ in range(300)]


class Contact(BaseModel):
    name: str = Field(min_length=1, max_length=80)
    phone: Annotated[str, Field(pattern=r"^\+[0-9 ]+$")] | None = None
    age: Annotated[int, Field(ge=0, le=150)] | None = None
    tags: list[str] = []


CONTACT = record(
    name=STRING | {"minLength": 1, "maxLength": 80},
    phone={"type": ["string", "null"], "pattern": r"^\+[0-9 ]+$"},
    age={"type": ["integer", "null"], "minimum": 0, "maximum": 150},
    tags=array(STRING),
) | {"required": ["name"]}


def contacts(random: Random) -> list[dict[str, Any]]:
    def contact() -> dict[str, Any]:
        known = {
            "phone": f"+44 20 {random.randrange(10**8)}",
            "age": random.choice([None, 34]),
            "tags": ["work", "vip"],
        }
        name = random.choice(["Zoë Brandt", "Li Wei", "O'Neil", "Søren Dahl"])
        return {"name": name} | dict(random.sample(list(known.items()), random.randrange(4)))

    return [contact() for _ in range(400)]


def sheet(random: Random) -> list[list[Any]]:
    return [
        [random.choice([None, True, row, row + 0.25, "n/a", f"=A{row}*2"]) for _ in range(12)] for row in range(200)
    ]


def counters(random: Random) -> dict[str, int]:
    return {f"src/part_{random.getrandbits(32):x}/mod.rs": random.randrange(10**12) for _ in range(2000)}


class Edit(BaseModel):
    path: str
    old: str
    new: str


def edits(random: Random) -> list[dict[str, str]]:
    def code() -> str:
        return "".join(f'\tif (x[{random.randrange(99)}] < y) printf("%s\\n", "C:\\\\tmp");\r\n' for _ in range(60))

    return [{"path": f"lib/file{number}.c", "old": code(), "new": code()} for number in range(4)]


class Search(BaseModel):
    query: str
    limit: int = Field(ge=1, le=100)
    order: Literal["newest", "best"]


WORKS = {
    "events": Work(
        "300 events of a union, in and out", "mirror", list[Event], array({"oneOf": [CLICK, PURCHASE]}), events
    ),
    "contacts": Work("400 sparse, constrained rows in", "count", list[Contact], array(CONTACT), contacts),
    "sheet": Work(
        "2,400 cells of mixed types, in and out",
        "mirror",
        list[list[bool | int | float | str | None]],
        array(array({"anyOf": [BOOLEAN, NUMBER, STRING, NULL]})),
        sheet,
    ),
    "counters": Work(
        "a map of 2,000 keys in", "count", dict[str, int], {"type": "object", "additionalProperties": INTEGER}, counters
    ),
    "edits": Work(
        "4 edits of source code in", "count", list[Edit], array(record(path=STRING, old=STRING, new=STRING)), edits
    ),
    "search": Work(
        "a small query, in and out",
        "mirror",
        Search,
        record(query=STRING, limit=INTEGER | {"minimum": 1, "maximum": 100}, order={"enum": ["newest", "best"]}),
        lambda _: {"query": "printer on fire", "limit": 20, "order": "best"},
    ),
}
