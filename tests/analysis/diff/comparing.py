"""Saves two trees and compares them."""

import torch

import explorer


def compare(a, b, **how):
    torch.save(a, "a.pt")
    torch.save(b, "b.pt")
    return explorer.diff("a.pt", "b.pt", **how)


def statuses(found):
    return {
        entry["a"] or entry["b"]: entry["status"] for entry in found["tensors"] if entry["status"] != "same"
    }
