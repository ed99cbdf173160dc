"""A request: where the two domains meet, and the traffic in question as it arrives there."""

import os
import time
from typing import Any, NamedTuple

from ppl_compiler.audit.matches import MatchReader, Record, Reference
from ppl_compiler.audit.messages import Message, refusal
from ppl_compiler.audit.records import index_from, place_from, read_records
from ppl_compiler.model.source import Span
from ppl_compiler.model.topology import Place
from ppl_solvers.formula import Formula

MAX_LIFETIME = 30 * 24 * 3600
CLOCK_SKEW = 300


class Border(NamedTuple):
    own: Place
    foreign: Place | None
    """None for an edge port of the origin, which the other domain may know to lead to it."""


class Request(NamedTuple):
    digest: str
    borders: list[Border]
    starts: list[Place]
    """The places of the other domain where paths begin."""
    anywhere: bool
    """The origin has no devices, and its paths begin wherever the traffic may enter."""
    traffic: Formula
    inside: Formula
    """The part of the traffic that matters from any sender of the other domain that gets it delivered."""


def request_head(lifetime: float) -> Record:
    if not 0 < lifetime <= MAX_LIFETIME:
        raise refusal(f"a request cannot last {lifetime:g} seconds", f"give up to {MAX_LIFETIME}, which is 30 days")
    return {"nonce": os.urandom(16).hex(), "expires": int(time.time() + lifetime + 0.5)}


def question_record(
    borders: list[Border], starts: list[Place], anywhere: bool, traffic: Reference, inside: Reference
) -> Record:
    return {"traffic": traffic, "inside": inside, "borders": borders, "starts": starts, "anywhere": anywhere}


def read_request(message: Message) -> Request:
    """Refuses one that has expired."""
    matches, requests, expiries = MatchReader(), list[Request](), list[int]()

    def read(_: Span, record: Any) -> None:
        match record:
            case {"nonce": str(), "expires": expires}:
                expiries.append(index_from(expires, 2**35))
            case {"test": _}:
                matches.add(record)
            case {"traffic": traffic, "borders": list(pairs), "starts": list(starts), "anywhere": bool(anywhere)}:
                borders = [Border(place_from(own), None if far is None else place_from(far)) for own, far in pairs]
                places = [place_from(start) for start in starts]
                asked = matches.get(traffic), matches.get(record.get("inside", False))
                requests.append(Request(message.digest, borders, places, anywhere, *asked))
            case _:
                raise ValueError("it is of no known kind")

    read_records(message, read)
    name, now = message.source.path, time.time()
    if len(requests) != 1 or len(expiries) != 1:
        raise refusal(f"{name} is signed but malformed: it needs one question and one time of expiry")
    when = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(expiries[0]))
    if now > expiries[0]:
        raise refusal(f"{name} expired at {when}", "make a new request")
    if expiries[0] > now + MAX_LIFETIME + CLOCK_SKEW:
        raise refusal(f"{name} lasts until {when}, which is over 30 days from now", "check the clocks of both domains")
    return requests[0]
