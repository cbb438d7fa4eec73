"""The options that few exports need. Each appears once it applies, has a value, or is asked for."""

from collections.abc import Collection
from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from explorer.core.messages import tr
from explorer.formats.registry import export_targets
from explorer.gui.export.choices import Choices, without
from explorer.gui.export.editors import FlagEditor, editor_for, title_of
from explorer.gui.export.focus import scroll_to
from explorer.gui.export.row_editor import remove_button
from explorer.gui.export.source_facts import MAX_SETS, SourceFacts
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.tokens import MARGIN, TIGHT
from explorer.output.options import DEFAULTS, OPTIONS, ExportOptions
from explorer.output.stages.prepare.template import FIT_OPTIONS

# In place of an option's own help, where that speaks of the command line.
_HINTS = {
    "to": "",
    "dtype": "",
    "weights_only": tr("The bare state_dict, with no optimizer and no wrappers."),
    "model_folder": tr("With the config and the tokenizer, so that from_pretrained loads it."),
    "pick": tr("The path of the one branch to export, as the tree shows it."),
    "drop": tr("Weights by name, or branches by path. A * stands for anything."),
    "keep": tr("All other weights are left out. A * stands for anything."),
    "rename": tr("How names start now, and how they will. A * carries over what it stands for."),
    "lora_alpha": tr("For an adapter whose files do not hold it. Its training settings do."),
    "like": tr("A checkpoint of the target model. The weights are matched to its layers."),
    "lora": tr("Adapters to merge into the weights."),
    "max_shard_size": tr("Splits the weights into files of at most this size."),
    "set": tr("A hyperparameter or a saved value, and what it becomes."),
}
# For those that mean nothing without another option, that option.
_NEEDS = dict.fromkeys(FIT_OPTIONS, "like") | dict.fromkeys(("lora_alpha", "lora_part", "lora_untie"), "lora")


def _applying(options: ExportOptions, facts: SourceFacts) -> set[str]:
    target = export_targets().get(options.to or "")
    applies = {
        "strip_prefix": facts.has_wrappers,
        "eval_weights": facts.is_in_train_mode,
        "salvage": facts.is_cut_short,
        "max_shard_size": options.model_folder,
        "layout": facts.framework == "paddle" and target is not None and target.framework is None,
    }
    return {name for name, does in applies.items() if does}


class Details(QWidget):
    def __init__(self, choices: Choices, elsewhere: Collection[str], always: Collection[str] = ()) -> None:
        """It has no part in the options that are `elsewhere` in the dialog."""
        super().__init__()
        self._choices, self._always = choices, set(always)
        self._facts = SourceFacts()
        self.names = [name for name in OPTIONS if name not in elsewhere]
        # They stay when their value goes, as it does while it is retyped.
        self._wanted: set[str] = set()
        self._sections: dict[str, QWidget] = {}
        self._removers: dict[str, QWidget] = {}
        self.editors: dict[str, QWidget] = {}
        self._entries: dict[str, QAction] = {}
        self.add_button = QPushButton(tr("More options"), autoDefault=False)
        self.add_button.setMenu(self._menu())
        self._column = layouts.column(layouts.row(self.add_button, None), on=self, spacing=MARGIN)
        choices.changed.connect(self._follow)
        self._follow()

    def _menu(self) -> QMenu:
        menu = QMenu(self, toolTipsVisible=True)
        for section in sorted({OPTIONS[name].section for name in self.names}):
            menu.addSeparator()
            for name in self.names:
                if OPTIONS[name].section == section and name not in self._always:
                    entry = controls.action(menu, title_of(name), partial(self.ask_for, name))
                    entry.setToolTip(labels.tip(hint_of(name)))
                    self._entries[name] = entry
        return menu

    def show_facts(self, facts: SourceFacts) -> None:
        self._facts = facts
        self._follow()

    def ask_for(self, name: str) -> None:
        self._wanted.add(name)
        self._show(name)
        self.editors[name].setFocus()
        scroll_to(self._sections[name])

    def _remove(self, name: str) -> None:
        self._wanted.discard(name)
        self.add_button.setFocus()
        self._choices.take(without(self._choices.options, name))

    def _follow(self) -> None:
        options = self._choices.options
        for name, entry in self._entries.items():
            entry.setVisible(name not in _NEEDS or bool(getattr(options, _NEEDS[name])))
        fixed = self._always | _applying(options, self._facts)
        for name in self.names:
            has_value = getattr(options, name) != getattr(DEFAULTS, name)
            if has_value and not self._is_shown_above(name):
                self._wanted.add(name)
            elif has_value and not self._is_in_use(name):
                self._wanted.discard(name)
            if name in fixed or name in self._wanted:
                self._show(name)
                self._removers[name].setVisible(name not in fixed)
            elif name in self._sections:
                self._sections[name].hide()

    def _show(self, name: str) -> None:
        if name not in self._sections:
            self._add_section(name)
        self._sections[name].show()

    def _is_in_use(self, name: str) -> bool:
        focused = self.window().focusWidget()
        return name in self._sections and focused is not None and self._sections[name].isAncestorOf(focused)

    def _is_shown_above(self, name: str) -> bool:
        """Whether the choice of weights shows this option's value already."""
        options, facts = self._choices.options, self._facts
        if "weights_only" in self.names:
            # The dialog has no such choice.
            return False
        if name == "pick":
            return options.weights_only and facts.set_at(options.pick) in facts.sets[:MAX_SETS]
        return name == "keep" and facts.module_of(options) is not None

    def _add_section(self, name: str) -> None:
        editor = self.editors[name] = editor_for(name, self._choices)
        remover = remove_button(tr("Remove “{option}”", option=title_of(name)), partial(self._remove, name))
        hint = [labels.Label(hint_of(name), tone="muted", wrap=True)] if hint_of(name) else []
        if isinstance(editor, FlagEditor):
            section = layouts.panel(layouts.row(editor, None, remover), *hint, spacing=TIGHT)
        else:
            title = labels.Label(title_of(name), bold=True)
            section = layouts.panel(layouts.row(title, None, remover), *hint, editor, spacing=TIGHT)
        earlier = self.names[: self.names.index(name)]
        self._column.insertWidget(sum(one in self._sections for one in earlier), section)
        self._sections[name], self._removers[name] = section, remover


def hint_of(name: str) -> str:
    return _HINTS.get(name, OPTIONS[name].help)
