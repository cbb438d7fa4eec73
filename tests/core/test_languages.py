"""Which language a user gets, and what a Chinese keyboard types."""

# ruff: noqa: RUF001

import pytest

from explorer.core import text
from explorer.core.languages import first_spoken, system_locales
from explorer.core.messages import sentences


@pytest.mark.parametrize(
    ("variables", "language"),
    [
        ({}, "en"),
        ({"LANG": "zh_CN.UTF-8"}, "zh_CN"),
        ({"LANG": "zh_SG.GB2312"}, "zh_CN"),
        ({"LANGUAGE": "zh"}, "zh_CN"),
        ({"LANGUAGE": "zh-Hans-CN"}, "zh_CN"),
        ({"LANGUAGE": "de_DE:zh_CN:en"}, "zh_CN"),
        ({"LANGUAGE": "en_US:zh_CN"}, "en"),
        ({"LANGUAGE": "en", "LANG": "zh_CN.UTF-8"}, "en"),
        ({"LANGUAGE": "", "LC_ALL": "C.UTF-8", "LANG": "zh_CN.UTF-8"}, "en"),
        ({"LC_MESSAGES": "zh_CN", "LANG": "en_US"}, "zh_CN"),
        ({"LANG": "zh_TW.UTF-8"}, "en"),
        ({"LANG": "zh-Hant-CN"}, "en"),
    ],
)
def test_the_language_follows_the_environment(monkeypatch, variables, language):
    for name in ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"):
        monkeypatch.setenv(name, variables.get(name, ""))
    assert first_spoken(system_locales()) == language


def test_no_space_follows_a_chinese_full_stop():
    assert sentences("已保存。", None, "See a.pth.", "完成。") == "已保存。See a.pth. 完成。"


@pytest.mark.parametrize("typed", ["０．００１", "０。００１", "１ｅ－３", "\u30000，001"])
def test_a_full_width_number_reads_as_the_plain_one(typed):
    assert text.parse_number(typed) == 0.001
