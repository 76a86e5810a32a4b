import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_pollution_walk_through(capsys):
    runpy.run_path(str(EXAMPLES / "pollution.py"), run_name="__main__")
    steps = capsys.readouterr().out.splitlines()
    assert "6 town edge" in steps[1] and steps[3].endswith("5 chlorine works")
    assert "evacuate" in steps[-1]
