"""The state of a page, which is held entirely in its URL so that it can be bookmarked."""

from dataclasses import dataclass
from urllib.parse import parse_qs, urlencode

FILTER_PREFIX = "f."


@dataclass(frozen=True)
class Query:
    parameters: dict[str, list[str]]

    @classmethod
    def parse(cls, search: str | None) -> Query:
        return cls(parse_qs((search or "").removeprefix("?")))

    @property
    def filters(self) -> dict[str, list[str]]:
        pairs = self.parameters.items()
        return {key.removeprefix(FILTER_PREFIX): values for key, values in pairs if key.startswith(FILTER_PREFIX)}

    def get_value(self, key: str, default: str = "") -> str:
        return self.parameters.get(key, [default])[0]

    def format_search(self, **changes: str | list[str] | None) -> str:
        """Return the URL's query string, with `changes`. None or an empty list removes a parameter."""
        return "?" + urlencode({key: value for key, value in (self.parameters | changes).items() if value}, doseq=True)
