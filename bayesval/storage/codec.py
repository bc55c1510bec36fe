"""Convert objects to records of built-in types, and back, as their schemas specify.

The JSON output uses this module, so it must not import xarray.
"""

from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, TypeAliasType, Union, cast, get_args, get_origin

import numpy as np

type Record = dict[str, Any]
type Target = Literal["json", "saved"]
# A key that is also the attribute's name; or a key with an attribute's path; or a key with a
# function that derives its value. Decoding skips a derived value.
type RecordField[T] = str | tuple[str, str | Callable[[T], object]]

DRAWS_KEY = "row"  # its value is saved as an index into a separate array of draws


@dataclass(frozen=True)
class RecordSchema[T]:
    """The keys, in order, under which instances of ``cls`` are written.

    Attributes:
        cls: A class with annotated fields, from whose types nested values are decoded.
        json: The fields of the JSON output.
        saved: The fields of a saved file. Their attributes are keywords of the constructor.
        dims: The space-separated dimensions of each saved key that is a netCDF variable.
        optional: The keys that are omitted if their value is empty.
        saved_as_list: Whether a file holds the values without their keys.
        derive_arguments: Returns the constructor's keywords that a saved record only implies.
    """

    cls: type[T]
    json: tuple[RecordField[T], ...] = ()
    saved: tuple[RecordField[T], ...] = ()
    dims: Mapping[str, str] = field(default_factory=dict)
    optional: tuple[str, ...] = ()
    saved_as_list: bool = False
    derive_arguments: Callable[[Record], Record] = lambda record: {}

    @cached_property
    def sources(self) -> dict[str, dict[str, str | Callable[[T], object]]]:
        """The attribute path or the function of each key, by target."""
        return {
            target: dict((entry, entry) if isinstance(entry, str) else entry for entry in fields)
            for target, fields in (("json", self.json), ("saved", self.saved))
        }


class RecordCodec:
    """Encodes and decodes the classes of ``schemas``, also within containers and one another."""

    def __init__(self, schemas: Iterable[RecordSchema[Any]]) -> None:
        self.schemas = {schema.cls: schema for schema in schemas}

    def encode_value(
        self, value: object, target: Target, draws: list[np.ndarray] | None = None
    ) -> Any:
        """Replace each object that has a schema by its record.

        If ``draws`` is a list, each array is appended to it and is replaced by its index.
        """
        if schema := self.schemas.get(type(value)):
            record = {}
            for key, source in schema.sources[target].items():
                member = source(value) if callable(source) else attrgetter(source)(value)
                if key not in schema.optional or member:
                    record[key] = self.encode_value(member, target, draws)
            return list(record.values()) if target == "saved" and schema.saved_as_list else record
        if isinstance(value, dict):
            return {key: self.encode_value(member, target, draws) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self.encode_value(member, target, draws) for member in value]
        if isinstance(value, np.ndarray) and draws is not None:
            draws.append(value)
            return len(draws) - 1
        return value

    def decode_record[T](
        self, cls: type[T], record: Record, draws: np.ndarray | None = None, /, **arguments: object
    ) -> T:
        """Construct ``cls`` from its saved record and from ``arguments``, which take precedence.

        A key that ``record`` lacks takes the constructor's default, so that older files open.
        """
        schema, types = self.schemas[cls], get_annotations(cls, format=Format.FORWARDREF)
        sources = schema.sources["saved"]
        if schema.saved_as_list:
            record = dict(zip(sources, record, strict=True))
        if draws is not None and record.get(DRAWS_KEY) is not None:
            record = record | {DRAWS_KEY: draws[record[DRAWS_KEY]]}
        decoded = {
            attribute: self._decode_value(types[attribute], record[key], draws)
            for key, attribute in sources.items()
            if isinstance(attribute, str) and key in record
        }
        return cls(**decoded | schema.derive_arguments(record) | arguments)

    def _decode_value(self, annotation: Any, value: Any, draws: np.ndarray | None) -> object:
        if not isinstance(value, dict | list):
            return value
        if isinstance(annotation, TypeAliasType):
            return self._decode_value(annotation.__value__, value, draws)
        if annotation in self.schemas:
            return self.decode_record(annotation, cast("Record", value), draws)
        origin, parameters = get_origin(annotation), get_args(annotation)
        if origin is None:
            return value
        if origin is Union:  # X | None
            return self._decode_value(parameters[0], value, draws)
        if isinstance(value, dict):
            return {key: self._decode_value(parameters[1], value[key], draws) for key in value}
        members = [self._decode_value(parameters[0], member, draws) for member in value]
        return tuple(members) if origin is tuple else members
