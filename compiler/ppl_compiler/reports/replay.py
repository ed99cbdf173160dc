"""Commands that a user can paste into a shell."""

import shlex

from ppl_compiler.model.findings import Witness
from ppl_compiler.model.packets import FIELD_NAMES, VLAN_NAMES
from ppl_compiler.model.report import FileReport


def shell_command(*words: str) -> str:
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in word.encode(errors="surrogateescape")) + "'"


def replay_command(file: FileReport, witness: Witness, *options: str) -> str:
    """The `trace` command for a witness, or nothing if it has no place to start from."""
    if not witness.start:
        return ""
    topology = file.topology
    at_node = topology is not None and not topology.nodes.keys().isdisjoint(_node_names(witness.start))
    if topology is not None and topology.nodes and not at_node:
        return ""
    known = {*FIELD_NAMES, *VLAN_NAMES}
    packet = ", ".join(f"{name}={value}" for name, value in witness.traffic.items() if name in known)
    path = "-" if file.path == "<stdin>" else f"./{file.path}" if file.path.startswith("-") else file.path
    option = "--from" if at_node else "--chain"
    start = [f"{option}={witness.start}"] if witness.start.startswith("-") else [option, witness.start]
    return shell_command("ppl-compile", "trace", path, *start, "--packet", packet, *options)


def _node_names(place: str) -> list[str]:
    """Both a node's name and a port's may hold a colon."""
    return [place, *(place[:index] for index, character in enumerate(place) if character == ":")]
