"""How a job fails."""


class Mismatch(Exception):
    pass


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Mismatch(f"{what}: expected {wanted!r}, found {found!r}")


def expect_in(what: str, text: str, wanted: str) -> None:
    if wanted not in text:
        raise Mismatch(f"{what}: expected {wanted!r} in {text!r}")
