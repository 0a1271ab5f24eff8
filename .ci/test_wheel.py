"""Build the wheel, and test it outside the checkout with the oldest dependencies that it allows."""

import shutil
import subprocess
import tomllib
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
TEST_TOOLS = ["hypothesis", "mpmath", "odfpy", "openpyxl", "pytest", "pytest-xdist", "python-flint"]
QUICK_TESTS = [
    "tests/cli/test_learn.py",
    "tests/cli/test_report.py",
    "tests/estimators/test_kernel_ridge.py",
    "tests/io",
    "tests/products/test_fused.py",
    "tests/tables",
    "tests/uncertainty",
]


def main() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    oldest = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
    with TemporaryDirectory() as name:
        folder = Path(name)
        venv.create(folder / "venv", with_pip=True)

        def python(*arguments: str | Path) -> None:
            subprocess.run([folder / "venv/bin/python", "-m", *arguments], cwd=folder, check=True)

        python("pip", "wheel", "--quiet", "--no-deps", ROOT)
        python("pip", "install", "--quiet", *folder.glob("*.whl"), *oldest, *TEST_TOOLS)
        shutil.copytree(ROOT / "tests", folder / "tests")
        shutil.copy(ROOT / "pyproject.toml", folder)
        # Old libraries use parts of their own dependencies that are deprecated by now.
        python("pytest", "-q", "-n", "2", "-W", "ignore::DeprecationWarning", *QUICK_TESTS)


if __name__ == "__main__":
    main()
