"""Choosing weights by precedent, for an air-pollution accident (after Wang and Wu).

Every accident, measure and weight vector here is invented. None of it is safety advice.
"""

import numpy as np
import polars as pl

import casewise

CHOICES = {
    "pollutant": ["chlorine", "ammonia", "benzene", "sulphur dioxide"],
    "cause": ["leak", "fire", "explosion"],
    "site": ["plant", "road", "store"],
    "weather": ["clear", "rain", "fog"],
    "terrain": ["flat", "valley"],
    "daylight": ["day", "night"],
}
FEATURES = "pollutant cause site tonnes weather wind terrain daylight people_nearby"

# What eight past responders are imagined to have used, in the order of FEATURES.
LIBRARY = {
    "1 tanker crash": [0.30, 0.05, 0.10, 0.10, 0.05, 0.15, 0.02, 0.03, 0.20],
    "2 warehouse fire": [0.10, 0.25, 0.10, 0.10, 0.10, 0.05, 0.05, 0.05, 0.20],
    "3 valley fog": [0.10, 0.05, 0.05, 0.05, 0.30, 0.10, 0.25, 0.05, 0.05],
    "4 night leak": [0.15, 0.10, 0.05, 0.05, 0.05, 0.10, 0.05, 0.25, 0.20],
    "5 chlorine works": [0.24, 0.05, 0.05, 0.15, 0.12, 0.18, 0.03, 0.03, 0.15],
    "6 town edge": [0.20, 0.05, 0.05, 0.12, 0.15, 0.15, 0.05, 0.06, 0.17],
    "7 busy road": [0.10, 0.10, 0.25, 0.05, 0.10, 0.10, 0.05, 0.05, 0.20],
    "8 large spill": [0.35, 0.20, 0.10, 0.15, 0.05, 0.05, 0.02, 0.03, 0.05],
}


def accidents(count=400):
    random = np.random.default_rng(0)
    table = pl.DataFrame({name: random.choice(values, count) for name, values in CHOICES.items()})
    table = table.with_columns(
        tonnes=random.lognormal(0.5, 1, count).round(1),
        wind=random.uniform(0, 12, count).round(1),
        people_nearby=random.lognormal(6, 1.3, count).astype(int),
    )
    strength = pl.col("pollutant").replace_strict(CHOICES["pollutant"], [3.0, 1.5, 1.0, 1.0])
    danger = strength * pl.col("tonnes") * pl.col("people_nearby") / (2 + pl.col("wind"))
    measure = (
        pl.when(danger > 600)
        .then(pl.lit("evacuate"))
        .when((danger > 150) & (pl.col("weather") != "rain"))
        .then(pl.lit("shelter indoors"))
        .otherwise(pl.lit("contain and monitor"))
    )
    return table.select(*FEATURES.split(), measure=measure)


def main():
    base = casewise.CaseBase.build(accidents(), label="measure", weights="equal")
    library = base.weights.library
    for name, weights in LIBRARY.items():
        library.save(name, dict(zip(FEATURES.split(), weights, strict=True)), note="Invented")

    given = {"pollutant": 0.2, "tonnes": 0.15, "weather": 0.15, "wind": 0.15, "people_nearby": 0.2}
    print("An invented accident. The responder weighs five features of nine:", given)
    found = library.suggest(given)
    print(f"1. Retrieve: {found.entry.name}, similarity {found.similarity:.3f}")
    print("2. Reuse? It differs on", " and ".join(found.groups))
    found = library.suggest(given, self_correct=True)
    print(f"3. Self-correct: of {found.groups}, the most like it is {found.entry.name}")
    library.save("9 today", {"people_nearby": 0.2}, "More people nearby", start=found.entry.name)
    result = base.weights.apply("9 today")
    print(f"4. Edit, retain and apply: held-out accuracy {result.before:.3f} to {result.after:.3f}")

    today = ["chlorine", "leak", "road", 4.0, "fog", 2.0, "flat", "night", 2500]
    print(base.explain(dict(zip(FEATURES.split(), today, strict=True))).summary)


if __name__ == "__main__":
    main()
