import re

from conftest import ROOT

PACKAGE = ROOT / "wel_jax"
SEPARATE = {"data", "members", "search", "baselines"}


def test_imports_point_up_the_manuals_table():
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    order = re.findall(r"\w+", " ".join(cells))
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        lines = re.findall(r"^ *from wel_jax(?:\.(\w+)| import (.*))", path.read_text(), re.M)
        used = {name for module, names in lines for name in re.findall(r"\w+", module or names)}
        assert used <= set(order[: order.index(own) + 1]), path
        assert own not in SEPARATE or used & SEPARATE <= {own}, path
