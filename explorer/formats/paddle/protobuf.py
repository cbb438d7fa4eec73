"""As much of protobuf as Paddle's programs and tensor descriptions need."""

from typing import Any

from explorer.core.messages import tr
from explorer.core.shapes import Shape

# The numbers of the fields that are read, by message, as in Paddle's framework.proto.
_PROGRAM_BLOCKS = 1
_BLOCK_VARIABLES = 3
_VARIABLE_NAME, _VARIABLE_TYPE, _VARIABLE_PERSISTABLE = 1, 2, 3
_TYPE_KIND, _TYPE_DENSE_TENSOR = 1, 3
_DENSE_TENSOR_DESCRIPTION = 1
_DESCRIPTION_DTYPE, _DESCRIPTION_SHAPE = 1, 2
# A value of _TYPE_KIND.
_KIND_DENSE_TENSOR = 7

# A field's tag is its number times this, plus its wire type.
_WIRE_TYPES = 8
_VARINT, _FIXED_64, _WITH_LENGTH, _FIXED_32 = 0, 1, 2, 5
_FIXED_SIZES = {_FIXED_64: 8, _FIXED_32: 4}
# Each byte of a varint has seven bits of it, and one that says whether more follow.
_VARINT_SHIFTS = range(0, 70, 7)
_VARINT_BITS, _VARINT_GOES_ON = 0x7F, 0x80


def tensor_description(message: Any) -> tuple[int, Shape]:
    """The number of its dtype, and its shape."""
    fields = _fields(message)
    shape = tuple(fields.get(_DESCRIPTION_SHAPE, ()))
    if not all(type(length) is int for length in shape):
        raise ValueError(tr("a tensor's shape is garbled"))
    return fields[_DESCRIPTION_DTYPE][0], shape


def saved_variables(program: Any) -> dict[str, Shape]:
    """The shape of each tensor that is saved with a program."""
    shapes = {}
    for block in _fields(program)[_PROGRAM_BLOCKS]:
        for variable in map(_fields, _fields(block).get(_BLOCK_VARIABLES, ())):
            described = _fields(variable[_VARIABLE_TYPE][0])
            if variable.get(_VARIABLE_PERSISTABLE) == [1] and described[_TYPE_KIND] == [_KIND_DENSE_TENSOR]:
                tensor = _fields(described[_TYPE_DENSE_TENSOR][0])
                _, shape = tensor_description(tensor[_DENSE_TENSOR_DESCRIPTION][0])
                shapes[bytes(variable[_VARIABLE_NAME][0]).decode()] = shape
    return shapes


def _fields(message: Any) -> dict[int, list[Any]]:
    """A message's values by field number: integers, and the bytes of anything longer."""
    view, at = memoryview(message), 0
    fields: dict[int, list[Any]] = {}

    def varint() -> int:
        nonlocal at
        value = 0
        for shift in _VARINT_SHIFTS:
            byte = view[at]
            at += 1
            value |= (byte & _VARINT_BITS) << shift
            if not byte & _VARINT_GOES_ON:
                return value
        raise ValueError(tr("a number in it is garbled"))

    while at < len(view):
        number, wire_type = divmod(varint(), _WIRE_TYPES)
        values = fields.setdefault(number, [])
        if wire_type == _VARINT:
            values.append(varint())
        else:
            size = varint() if wire_type == _WITH_LENGTH else _FIXED_SIZES[wire_type]
            values.append(view[at : at + size])
            at += size
    return fields
