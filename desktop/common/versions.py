"""Release numbers, such as 1.12.0."""

VERSION_PATTERN = r"^[0-9]{1,6}(\.[0-9]{1,6}){2}$"


def is_newer(version: str, than: str) -> bool:
    return [*map(int, version.split("."))] > [*map(int, than.split("."))]
