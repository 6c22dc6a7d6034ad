"""The one bounded cache. Whatever vkengine remembers about shapes is kept in one of these."""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")


class BoundedCache(Generic[Key, Item]):
    """Keeps the `capacity` most recently used items.

    It takes no lock: each step is one call of `OrderedDict`, and a race only costs a miss.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._items: OrderedDict[Key, Item] = OrderedDict()

    def get(self, key: Key) -> Item | None:
        item = self._items.get(key)
        if item is not None:
            try:  # noqa: SIM105 (every eager operation passes here, and `suppress` is slow)
                self._items.move_to_end(key)
            except KeyError:
                pass
        return item

    def put(self, key: Key, item: Item) -> Item:
        self._items[key] = item
        with contextlib.suppress(KeyError):
            while len(self._items) > self.capacity:
                self._items.popitem(last=False)
        return item

    def discard(self, key: Key) -> None:
        self._items.pop(key, None)

    def discard_if(self, is_unwanted: Callable[[Item], bool]) -> None:
        for key, item in self.items():
            if is_unwanted(item):
                self.discard(key)

    def clear(self) -> None:
        self._items.clear()

    def items(self) -> list[tuple[Key, Item]]:
        """The most recently used first."""
        return list(self._items.items())[::-1]

    def values(self) -> list[Item]:
        """The most recently used first."""
        return list(self._items.values())[::-1]

    def __len__(self) -> int:
        return len(self._items)
