import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_pollution_walk_through(capsys):
    runpy.run_path(str(EXAMPLES / "pollution.py"), run_name="__main__")
    steps = capsys.readouterr().out.splitlines()
    assert "6 town edge" in steps[1] and steps[3].endswith("5 chlorine works")
    assert "evacuate" in steps[-1]


def test_cars(shared, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["cars.py", str(shared / "data/cars")])
    found = runpy.run_path(str(EXAMPLES / "cars.py"))["found"]
    assert set(found["fuel"]) == {"diesel"} and found["manufacturer"][0] == "audi"
    assert "Fair price" in capsys.readouterr().out


def test_travel(shared, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["travel.py", str(shared / "data/travel/travel.txt")])
    names = runpy.run_path(str(EXAMPLES / "travel.py"))
    assert names["journeys"].shape == (1024, 10)
    assert capsys.readouterr().out.endswith("case 1024; the same wish now finds case 1024\n")
