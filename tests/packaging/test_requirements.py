"""What installing and releasing rest on."""

import re
import tomllib

from packaging.specifiers import SpecifierSet

from tests.support import PROJECT

# The first major version of each that does not run on Node 20.
OLDEST_ACTIONS = {"checkout": 5, "setup-python": 6, "upload-artifact": 6, "download-artifact": 7}


def test_only_pythons_that_our_dependencies_have_wheels_for_are_allowed():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    allowed = SpecifierSet(project["requires-python"])
    assert [minor for minor in range(10, 17) if f"3.{minor}" in allowed] == [11, 12, 13, 14]


def test_the_release_workflow_uses_no_retiring_runner_or_action():
    workflow = (PROJECT / ".github/workflows/release.yml").read_text()
    used = re.findall(r"uses: actions/([\w-]+)@v(\d+)", workflow)
    assert {name for name, _ in used} == OLDEST_ACTIONS.keys()
    assert [name for name, version in used if int(version) < OLDEST_ACTIONS[name]] == []
    assert "ubuntu-22.04" not in workflow
