"""Where the proxy listens and connects, and its TLS."""

import re
import ssl
from typing import NamedTuple

from ppl_compiler.model.source import BadInput, Problem

LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(tcp|ssl|tls):)?(?:(?:\[([^\]]+)\]|([^:\s]*)):)?(\d{1,5})", re.IGNORECASE)


class Address(NamedTuple):
    host: str
    port: int
    tls: bool = False

    def __str__(self) -> str:
        return f"{'ssl' if self.tls else 'tcp'}:{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def parse_address(text: str) -> Address:
    written = _ADDRESS.fullmatch(text.strip())
    if not written or int(written[4]) > 0xFFFF:
        raise BadInput(Problem(None, f"{text} is not an address", "write PORT, HOST:PORT or ssl:HOST:PORT"))
    return Address(written[2] or written[3] or LOOPBACK, int(written[4]), (written[1] or "tcp").lower() != "tcp")


class Credentials(NamedTuple):
    certificate: str | None = None
    key: str | None = None
    authority: str | None = None

    def context(self, address: Address, listening: bool) -> ssl.SSLContext | None:
        """A peer must show a certificate of the authority. As in Open vSwitch, the name in it is not compared."""
        if not address.tls:
            return None
        if not (self.certificate and self.key and self.authority):
            raise BadInput(Problem(None, f"{address} needs TLS", "give --certificate, --private-key and --ca-cert"))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if listening else ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
        try:
            context.load_cert_chain(self.certificate, self.key, password="")  # without one, OpenSSL would prompt
            context.load_verify_locations(self.authority)
        except OSError as error:
            message = f"cannot load {self.certificate}, {self.key} and {self.authority}: {error.strerror}"
            raise BadInput(
                Problem(None, message, "give PEM files, with the unencrypted key of that certificate")
            ) from None
        return context
