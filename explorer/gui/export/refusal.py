"""Why there is no plan, with a button or a field for each way on."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from explorer.core.errors import CheckpointError, ChoiceNeeded, ValueNeeded
from explorer.core.messages import remedies_in, sentences, tr
from explorer.core.remedies import Remedy
from explorer.core.text import as_typed_in_ascii
from explorer.gui.export.details import Details
from explorer.gui.export.editors import title_of
from explorer.gui.export.pages import SETTABLE
from explorer.gui.export.source_facts import MAX_SETS, SourceFacts
from explorer.gui.widgets import controls, fields
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.remedies import remedy_button, remedy_buttons


class Refusal(Banner):
    def __init__(self, apply: Callable[[Remedy], object]) -> None:
        super().__init__(stacked=True)
        self._apply = apply
        self._facts = SourceFacts()
        # Where the dialog has its details in view. A remedy that needs typing leads to its field there.
        self.details: Details | None = None

    def name_sets(self, facts: SourceFacts) -> None:
        self._facts = facts

    def show_refusal(self, error: CheckpointError, *ways_out: QWidget) -> None:
        """`ways_out` are not for a question, whose answers are the way out."""
        if isinstance(error, ValueNeeded):
            # Only an optimizer needs such values.
            without = remedy_button(Remedy("weights_only", True), self._apply)
            message = sentences(error.question, tr("Type it here."))
            self.tell(message, "warning", self._field_for(error.setting), without)
        elif isinstance(error, ChoiceNeeded):
            self.tell(error.question, "warning", *self._answers(error), *self._to_fields(error))
        else:
            remedies = remedy_buttons(str(error), self._apply, SETTABLE)
            self.tell(str(error), "error", *remedies, *self._to_fields(error), *ways_out)

    def _to_fields(self, error: CheckpointError) -> list[QWidget]:
        if self.details is None:
            return []
        blanks = [one for one in remedies_in(str(error)) if isinstance(one, Remedy) and one.value is None]
        names = dict.fromkeys(one.option for one in blanks if one.option in self.details.names)
        return [
            controls.button(tr("{option}…", option=title_of(name)), partial(self.details.ask_for, name))
            for name in names
        ]

    def _answers(self, question: ChoiceNeeded) -> list[QWidget]:
        """A set of weights goes by the name that its chip has."""
        buttons: list[QWidget] = []
        for answer in question.answers:
            chosen = self._facts.set_at(answer.value) if answer.option == "pick" and answer.value else None
            if chosen is None:
                return [*remedy_buttons(str(question), self._apply, SETTABLE)]
            buttons.append(controls.button(controls.literal(chosen.label), partial(self._apply, answer)))
        return buttons[:MAX_SETS]

    def _field_for(self, setting: str) -> fields.Field:
        def entered(typed: str) -> None:
            if typed.strip():
                self._apply(Remedy("set", {setting: as_typed_in_ascii(typed)}))

        field = controls.configured(
            fields.Field(lambda typed: None), placeholderText=setting, accessibleName=setting
        )
        field.entered.connect(entered)
        return field
