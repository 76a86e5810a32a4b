"""Network addresses."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any

import numpy as np

from casewise.errors import CasewiseError
from casewise.measures.kinds import Comparer, WordMeasure


@dataclass(frozen=True)
class IPPrefix(WordMeasure):
    """The share of their bits that two addresses start with. IPv4 is 0 beside IPv6.

    >>> IPPrefix().against(["10.0.0.200", "10.0.0.1", "::1"])("10.0.0.1").tolist()
    [0.75, 1.0, 0.0]
    """

    def word(self, cell: Any) -> str:
        try:
            address = ip_address(str(cell).strip())
        except ValueError:
            raise CasewiseError("is not an IP address") from None
        return str(getattr(address, "ipv4_mapped", None) or address)

    def position(self, word: str) -> tuple[int, ...]:
        """The number of bits, and then the address in four parts of 32."""
        address = ip_address(word)
        bits = int(address) << (128 - address.max_prefixlen)
        return address.max_prefixlen, *(bits >> shift & 0xFFFFFFFF for shift in (96, 64, 32, 0))

    def against(self, words: Sequence[str]) -> Comparer:
        sizes, *parts = np.array(list(map(self.position, words))).reshape(-1, 5).T.copy()

        def compare(word: str) -> Any:
            size, *own = self.position(word)
            shared, agrees = np.zeros(len(words)), sizes == size
            for theirs, mine in zip(parts[: size // 32], own, strict=False):
                shared += agrees * (32 - np.frexp(theirs ^ mine)[1])
                agrees &= theirs == mine
            return shared / size

        return compare
