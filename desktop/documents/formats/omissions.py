"""What a reader passed over, counted across a file's pages, chapters, cells or messages."""

from dataclasses import dataclass, field

from backends.common.units import count_text

_MOST_NAMED, _LONGEST_NAME = 10, 80


@dataclass
class Omissions:
    pictures: int = 0
    equations: int = 0
    has_hidden_text: bool = False
    embedded: list[str] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        return [
            *images_note(self.pictures),
            *[f"{count_text(self.equations, 'equation')} saved only as a drawing."]
            * bool(self.equations),
            *["Its hidden text."] * self.has_hidden_text,
            *named("Embedded in it", self.embedded),
            *named("Attached to it", self.attachments),
        ]


def images_note(count: int) -> list[str]:
    note = f"{count_text(count, 'picture')} or drawing{'s' * (count > 1)} inside it."
    return [note] if count else []


def hidden_parts(what: str, names: list[str]) -> list[str]:
    """A caution, as these are not left out."""
    return named(f"Its hidden {what} are included, and marked as hidden", names)


def named(what: str, names: list[str]) -> list[str]:
    unique = list(dict.fromkeys(" ".join(name.split())[:_LONGEST_NAME] for name in names))
    more = f" and {len(unique) - _MOST_NAMED:,} more" * (len(unique) > _MOST_NAMED)
    return [f"{what}: {', '.join(unique[:_MOST_NAMED])}{more}."] if unique else []
