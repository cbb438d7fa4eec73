"""Fits each pair both ways, and runs both real models on one input. It writes trials.json where it is run."""

import json
import re
from pathlib import Path

import numpy as np
import paddle
import torch

import explorer
from tests.convert.real_pairs.pairs import PAIRS


def is_paddle(model):
    return isinstance(model, paddle.nn.Layer)


def randomize(model, random):
    """Norms and biases too, so that any two layers that are swapped change the output."""
    statistics = (
        value for key, value in model.state_dict().items() if re.search("_(mean|var|variance)$", key)
    )
    for tensor in (*model.parameters(), *statistics):
        shape = tuple(tensor.shape)
        if len(shape) > 1:
            values = random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        else:
            values = np.array(tensor.tolist()).round() + random.uniform(-0.3, 0.3, shape)
        if is_paddle(model):
            tensor.set_value(values.astype("float32"))
        else:
            tensor.data.copy_(torch.from_numpy(values))


def saved(model, stem, is_sorted):
    weights = dict(sorted(model.state_dict().items())) if is_sorted else model.state_dict()
    framework, path = (paddle, f"{stem}.pdparams") if is_paddle(model) else (torch, f"{stem}.pth")
    framework.save(weights, path)
    return path


def load_strictly(model, path):
    if is_paddle(model):
        assert model.set_state_dict(paddle.load(path)) == ([], [])
    else:
        model.load_state_dict(torch.load(path))


def output_of(model, takes):
    random = np.random.default_rng(0)
    values = random.random((2, 3, 32, 32), "float32") if takes == "image" else random.integers(4, 50, (2, 7))
    x = paddle.to_tensor(values) if is_paddle(model) else torch.from_numpy(values)
    model.eval()
    y = model(x, decoder_input_ids=x, use_cache=False) if takes == "ids twice" else model(x)
    while not hasattr(y, "tolist"):
        y = y[0]
    return np.array(y.tolist())


def trial(pair, step, is_sorted):
    """The kinds of question that were asked, and how far apart the outputs are once those are answered."""
    with paddle.utils.unique_name.guard():
        source, target = [pair.first(), pair.second()][::step]
    for seed, model in enumerate((source, target)):
        randomize(model, np.random.default_rng(seed))
    trained, like = saved(source, "trained", is_sorted), saved(target, "template", is_sorted)
    out = f"fitted{Path(like).suffix}"
    fit = explorer.export(trained, out, like=like, dry_run=True).plan.fit
    asked = sorted({question.kind for question in fit.questions})
    option, *orders = pair.rows or [None]
    if set(asked) - {option}:
        return {"asked": asked}
    answers = {option: ":".join(orders[::step]), "heads": pair.heads} if asked else {}
    explorer.export(trained, out, like=like, **answers)
    load_strictly(target, out)
    Path(out).unlink()
    ours, theirs = output_of(target, pair.takes), output_of(source, pair.takes)
    return {"asked": asked, "error": np.abs(ours - theirs).max() / np.abs(theirs).max()}


def main():
    results = [
        {"pair": name, "step": step, "is_sorted": is_sorted, "unknown": (pair.rows or ())[:1]}
        | trial(pair, step, is_sorted)
        for name, pair in PAIRS.items()
        for step in (1, -1)
        for is_sorted in (False, True)
    ]
    Path("trials.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
