"""Shop for a used car, on cbrkit's sample of cars and its taxonomy of makers.

Run: python examples/cars.py FOLDER, where the folder holds cars-1k.csv and cars-taxonomy.yaml.
"""

import sys
from pathlib import Path

import casewise
from casewise.measures import EditDistance, LessIsBetter, MoreIsBetter, Taxonomy

folder = Path(sys.argv[1])
cars = casewise.read(folder / "cars-1k.csv")
schema = {
    "price": {"measure": LessIsBetter(20_000), "weight": 3},
    "year": MoreIsBetter(15),
    "miles": LessIsBetter(200_000),
    "manufacturer": Taxonomy.read(folder / "cars-taxonomy.yaml"),
    "make": EditDistance(),
}
base = casewise.CaseBase.build(cars, label=None, schema=schema)

wish = {"manufacturer": "audi", "price": 6000, "year": 2012, "miles": 90_000}
found = base.find(wish, k=3, where="fuel = diesel and title_status = clean")
for car in found.to_dicts():
    weakest = min(car["similarities"], key=car["similarities"].get)
    print(
        f"{car['similarity']:.3f}  {car['year']} {car['manufacturer']} {car['make']}, "
        f"{car['price']:,} for {car['miles']:,} miles; weakest in {weakest}"
    )

# What is the first of them worth, going by the others?
others = base.cases().remove(case_id=found["case_id"][0]).drop("case_id")
model = casewise.CaseRegressor().fit(others.drop("price"), others["price"])
[low], [high] = model.predict_interval(found[:1], 0.8)
print(f"Fair price: {model.predict(found[:1])[0]:,.0f}, and 80% likely {low:,.0f} to {high:,.0f}")
