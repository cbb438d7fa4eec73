"""Parameters whose names the files leave open."""

import pytest

from explorer.documents.optimizer.descriptions import shared_by


@pytest.mark.parametrize(
    ("candidates", "shown"),
    [
        (["h.0.q.weight", "h.0.k.weight"], "h.0.?.weight"),
        (["h.0.q.weight", "norm.weight"], ""),
        (["a", "b"], ""),
        (["h.0.q.weight"], "h.0.q.weight"),
        ([], ""),
    ],
)
def test_an_open_parameter_shows_only_what_its_candidates_share(candidates, shown):
    assert shared_by(candidates) == shown
