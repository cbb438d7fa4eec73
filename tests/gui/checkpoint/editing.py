"""Steps for tests that type into a checkpoint's pages."""

import torch

from explorer.gui.checkpoint.optimizer.groups import LR_MULT
from tests.gui.actions import select
from tests.support import save_run, three_group_run, train


def on_optimizer_page(user, path):
    tab = user.open(path)
    user.pick("View", "Optimizer")
    return tab


def scheduled_run():
    model, optimizer = three_group_run()
    train(model, optimizer)
    return save_run("in.pth", model, optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 10), epoch=1)


def in_multiplier(user, tab, text="5"):
    return user.edit_cell(tab.optimizer.table, 2, LR_MULT, text, enter=False)


def in_base(user, tab, text="0.2"):
    user.type_into(tab.optimizer.bases.lr_now, text, enter=False)
    return tab.optimizer.bases.lr_now


def in_pane(user, tab, page, name, text):
    tab.optimizer.selection.setCurrentIndex(page)
    table = tab.optimizer.selection.currentWidget()
    return user.edit_cell(table, user.cells(table, 0).index(name), 1, text, enter=False)


def in_settings(user, tab, text="0.25"):
    return in_pane(user, tab, 1, "dampening", text)


def in_scheduler(user, tab, text="20"):
    return in_pane(user, tab, 2, "step_size", text)


def in_inspector(user, tab, text="7"):
    field = select(user, tab, "epoch").value.field
    user.type_into(field, text, enter=False)
    return field


def rates(saved):
    return [group["lr"] for group in saved["optimizer"]["param_groups"]]


PLACES = {
    in_multiplier: (rates, [0.1, 0.1, 0.5]),
    in_base: (rates, [0.2, 0.2, 2]),
    in_settings: (lambda saved: saved["optimizer"]["param_groups"][0]["dampening"], 0.25),
    in_scheduler: (lambda saved: saved["scheduler"]["step_size"], 20),
    in_inspector: (lambda saved: saved["epoch"], 7),
}


def save_as(user, name):
    user.choose_file(name)
    user.pick("File", "Save As")
    user.wait(lambda: user.window.tab.name == name)
    return torch.load(name)
