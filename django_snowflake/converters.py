"""The path converters. What is not an ID is a 404."""

from django.urls import register_converter
from django.urls.converters import StringConverter, get_converters

from .core.text import (
    ID_PATTERN,
    PREFIX_PATTERN,
    PUBLIC_BODY_PATTERN,
    exact_id,
    from_base32,
    to_base32,
)


class DecimalConverter:
    regex = ID_PATTERN

    def to_python(self, value: str) -> int:
        return exact_id(value)

    def to_url(self, value: int | str) -> str:
        return str(exact_id(value))


class Base32Converter:
    regex = "[0-9A-TV-Za-tv-z]{13}"

    def to_python(self, value: str) -> int:
        return from_base32(value)

    def to_url(self, value: int | str) -> str:
        return to_base32(value)


class PublicConverter(StringConverter):
    """The view gets the text, which only the field of the right model can decode."""

    regex = PREFIX_PATTERN + PUBLIC_BODY_PATTERN


def install() -> None:
    converters: dict[str, type] = {
        "snowflake": DecimalConverter,
        "snowflake32": Base32Converter,
        "snowflake_public": PublicConverter,
    }
    for name, converter in converters.items():
        if name not in get_converters():  # Tests that change INSTALLED_APPS come here again.
            register_converter(converter, name)
