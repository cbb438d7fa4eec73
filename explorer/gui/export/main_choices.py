"""The four choices of every export: which weights, precision, format and target model."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QWidget

from explorer.core import text
from explorer.core.messages import tr
from explorer.gui.export.choices import Choices, without
from explorer.gui.export.details import hint_of
from explorer.gui.export.editors import ChipEditor, FlagEditor, title_of
from explorer.gui.export.source_facts import MAX_SETS, SourceFacts, keeping
from explorer.gui.export.wording import takes_everything
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import ChipRow
from explorer.gui.widgets.tokens import MARGIN, TIGHT
from explorer.output.stages.prepare.template import FIT_OPTIONS

# The options that have their controls here.
MAIN_OPTIONS = ("weights_only", "dtype", "to", "model_folder")
# No path of a set of weights is empty.
_EVERYTHING = ""


class WeightsChoice(QWidget):
    """Everything or one set of weights, and then the whole model or one module."""

    def __init__(self, choices: Choices, offers_everything: bool) -> None:
        super().__init__()
        self._choices, self._offers_everything = choices, offers_everything
        self._facts = SourceFacts()
        self._listed: tuple[str, ...] | None = None
        self.sets: ChipRow[str] = ChipRow(tr("Which weights"))
        self.part = controls.configured(QComboBox(), accessibleName=tr("Which part of the model"))
        self.part.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._limit = labels.Label(tr("This format holds only weights."), tone="muted", wrap=True)
        layouts.column(self.sets, self._limit, self.part, on=self)
        self.sets.chosen.connect(self._choose_set)
        self.part.activated.connect(self._choose_part)
        choices.changed.connect(self._follow)
        self.show_facts(self._facts)

    def show_facts(self, facts: SourceFacts) -> None:
        self._facts = facts
        titles = {one.path: one.label for one in facts.sets[:MAX_SETS]}
        if self._offers_everything:
            titles[_EVERYTHING] = tr("Everything, to resume") if facts.has_optimizer else tr("Everything")
        self.sets.show_choices(titles)
        for one in facts.sets[:MAX_SETS]:
            self.sets.chips[one.path].setToolTip(labels.tip(one.path.strip("/")))
        self._follow()

    def _choose_set(self, path: str) -> None:
        is_one_of_several = path != _EVERYTHING and len(self._facts.sets) > 1
        self._choices.change(weights_only=path != _EVERYTHING, pick=path if is_one_of_several else None)

    def _choose_part(self) -> None:
        module = self.part.currentData()
        self._choices.change(keep=keeping(module) if module else ())

    def _follow(self) -> None:
        options, facts = self._choices.options, self._facts
        chosen = facts.set_at(options.pick)
        is_pipeline = facts.is_pipeline and options.model_folder
        is_everything = options.pick is None if is_pipeline else not options.weights_only
        self.sets.choose(_EVERYTHING if is_everything else chosen.path if chosen else None)
        self._limit.setVisible(
            is_everything and facts.has_optimizer and not (is_pipeline or takes_everything(options))
        )
        modules, kept = facts.modules_of(options.pick), facts.module_of(options)
        if modules != self._listed:
            self._listed = modules
            self.part.clear()
            self.part.addItem(tr("The whole model"), "")
            for module in modules:
                self.part.addItem(tr("Only {module}", module=text.printable(module)), module)
        self.part.setCurrentIndex(self.part.findData(kept or ""))
        # Any other selection has its rows among the details.
        self.part.setVisible(bool(modules) and bool(kept or not options.keep))
        # A lone chosen chip is no choice, and stays only if nothing else would stand under the title.
        self.sets.setVisible(list(self.sets.chips) != [self.sets.current] or self.part.isHidden())


class MainChoices(Card):
    # The user has asked for another model than the source's.
    target_wanted = Signal()

    def __init__(self, choices: Choices, offers_everything: bool) -> None:
        super().__init__("")
        self._choices = choices
        self.weights = WeightsChoice(choices, offers_everything)
        self.precision, self.format = ChipEditor("dtype", choices), ChipEditor("to", choices)
        self.folder = FlagEditor("model_folder", choices)
        self.folder.setToolTip(hint_of("model_folder"))
        self.target = ChipRow(tr("Target model"), {False: tr("The same model"), True: tr("Another model…")})
        self.target.setToolTip(
            tr("Make the weights load into a model with other names, another head or fused layers.")
        )
        self.body.setSpacing(MARGIN)
        for title, editor in (
            (tr("Which weights"), self.weights),
            (title_of("dtype"), self.precision),
            (title_of("to"), layouts.panel(self.format, self.folder)),
            (tr("Target model"), self.target),
        ):
            self.body.addLayout(layouts.column(labels.Label(title, bold=True), editor, spacing=TIGHT))
        self.target.chips[False].clicked.connect(self._drop_target)
        # Also while it is the choice already, to look at the matches.
        self.target.chips[True].clicked.connect(self._ask_for_target)
        choices.changed.connect(self._follow)
        self._follow()

    def _drop_target(self) -> None:
        self._choices.take(without(self._choices.options, "like", *FIT_OPTIONS))

    def _ask_for_target(self) -> None:
        # It is not the choice until there is one.
        self._follow()
        self.target_wanted.emit()

    def _follow(self) -> None:
        self.target.choose(self._choices.options.like is not None)
