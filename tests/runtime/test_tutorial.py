import re


def test_the_tutorials_code_is_the_tested_example(pytestconfig):
    root = pytestconfig.rootpath
    *operator, test = re.findall(r"(?s)```python\n(.*?)```", (root / "docs/writing-an-operator.md").read_text())
    assert (root / "examples/website/website.py").read_text().endswith("\n\n".join(operator))
    assert (root / "examples/website/test_website.py").read_text() == test
