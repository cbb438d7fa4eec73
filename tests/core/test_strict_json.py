"""JSON that is written in pieces."""

import json
import math

import pytest

from explorer.core.strict_json import strict_json


@pytest.mark.parametrize("count", [0, 1, 1000, 2001])
def test_the_pieces_make_the_document(count):
    rows = [{"at": at} for at in range(count)]
    written = "".join(strict_json({"same": True, 'a "key"': rows, "worst": [math.nan, -math.inf]}))
    assert written == json.dumps({"same": True, 'a "key"': rows, "worst": ["nan", "-inf"]}) + "\n"
