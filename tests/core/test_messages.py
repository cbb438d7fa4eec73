import gc
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.core.errors import Refused
from explorer.core.messages import joined, remedies_in, respelled, sentences, tr, tr_count
from explorer.core.remedies import Command, Remedy, as_typed

DROP = Remedy("drop")


@pytest.mark.parametrize(
    ("remedy", "typed"),
    [
        (DROP, "--drop"),
        (Remedy("with_"), "--with"),
        (Remedy("weights_only", True), "--weights-only"),
        (Remedy("peak_lr", blank="X"), "--peak-lr X"),
        (Remedy("pick", "my model"), "--pick 'my model'"),
        (Remedy("drop", ("a", "b")), "--drop a --drop b"),
        (Remedy("set", {"kind": "Adam"}), "--set kind=Adam"),
        (Command("export", ("a b.pth",), (Remedy("out", "c.pth"),)), "ckpt export 'a b.pth' -o c.pth"),
    ],
)
def test_a_remedy_reads_as_it_is_typed(remedy, typed):
    assert as_typed(remedy) == typed


def test_a_count_chooses_its_form():
    spelled = [tr_count("{count:,} tensor", "{count:,} tensors", count) for count in (0, 1, 1200)]
    assert spelled == ["0 tensors", "1 tensor", "1,200 tensors"]


def nested_advice():
    cause = Refused(sentences("It does not fit.", "", tr("Leave it out with {drop}.", drop=DROP)))
    return tr("{name}: {cause}", name="a.pth", cause=cause)


def test_a_remedy_survives_joining_raising_and_quoting():
    assert remedies_in(nested_advice()) == [DROP]


def test_a_message_is_text_with_flags_in_it():
    assert nested_advice() == "a.pth: It does not fit. Leave it out with --drop."


def test_a_face_spells_remedies_its_own_way():
    spelled = respelled(nested_advice(), lambda remedy: remedy.option.upper())
    assert spelled == "a.pth: It does not fit. Leave it out with DROP."


@given(st.text("{}0a:!.[ -", min_size=1))
def test_text_from_a_file_is_never_read_as_a_template(name):
    message = joined(" ", [name, tr("{name} {drop}", name=name, drop=DROP)])
    assert respelled(message, lambda remedy: "?") == f"{name} {name} ?"


def test_a_message_does_not_keep_its_subject_alive():
    class Subject:
        pass

    subject = Subject()
    alive, message = weakref.ref(subject), tr("{name} {drop}", name=subject, drop=DROP)
    del subject
    gc.collect()
    assert alive() is None
    assert message.endswith(" --drop")
