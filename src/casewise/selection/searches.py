"""The searches. Each walks from subset to subset, and `choose` then picks one from its path."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from casewise.errors import CasewiseError
from casewise.selection.problem import Subset
from casewise.selection.race import Race

MOST_SUBSETS = 70_000
_POPULATION, _GENERATIONS = 24, 40


@dataclass(frozen=True)
class Plan:
    units: Sequence[Subset]
    """The features that may come and go, in the groups that do so together."""
    forced: Subset = ()
    size: int | None = None
    """None stops the search once it no longer helps."""
    tolerance: float = 0.001
    patience: int = 3
    plus: int = 2
    minus: int = 1
    most_groups: int | None = None
    seed: int | None = 0

    def of(self, units: Iterable[Subset]) -> Subset:
        return tuple(sorted({*self.forced, *(feature for unit in units for feature in unit)}))

    def larger(self, subset: Subset) -> list[Subset]:
        inside = set(subset)
        return [tuple(sorted(subset + unit)) for unit in self.units if unit[0] not in inside]

    def smaller(self, subset: Subset) -> list[Subset]:
        inside = set(subset)
        rests = (inside.difference(unit) for unit in reversed(self.units) if unit[0] in inside)
        return [tuple(sorted(rest)) for rest in rests if rest]


def choose(race: Race, plan: Plan) -> Subset:
    """The best of the wanted size or, without one, the smallest that is nearly the best."""
    seen = list(dict.fromkeys(race.path or race.known))
    if plan.size is not None:
        size = min({len(s) for s in seen}, key=lambda n: (n > plan.size, abs(n - plan.size)))  # type: ignore[operator]
        return max((subset for subset in seen if len(subset) == size), key=race.score)
    enough = max(map(race.score, seen)) - plan.tolerance
    return min((s for s in seen if race.score(s) >= enough), key=lambda s: (len(s), -race.score(s)))


def _stepwise(race: Race, plan: Plan, plus: int, minus: int, floats: bool = False) -> None:
    """Rounds of `plus` additions and `minus` removals, from whichever end that leads away from."""
    grows = plus > minus
    there, back = (plan.larger, plan.smaller) if grows else (plan.smaller, plan.larger)
    subset = plan.of(() if grows else plan.units)
    record, idle = race.score(race.step(subset)) if subset else -np.inf, 0

    def has_arrived() -> bool:
        return plan.size is not None and (
            len(subset) >= plan.size if grows else len(subset) <= plan.size
        )

    while there(subset) and not has_arrived() and (plan.size is not None or idle < plan.patience):
        start = subset
        for _ in range(max(plus, minus)):
            subset = race.step(race.best(there(subset))) if there(subset) else subset
        for _ in range(min(plus, minus) if there(subset) else 0):
            if options := [
                each
                for each in back(subset)
                if (len(each) > len(start)) == grows and len(each) != len(start)
            ]:
                subset = race.step(race.best(options))
        while floats and len(options := back(subset)) > 2:
            option = race.best(options)
            rivals = [race.score(seen) for seen in race.path if len(seen) == len(option)]
            if race.score(option) <= max([race.score(subset), *rivals]):
                break
            subset = race.step(option)
        # Growing must gain to be worth it, but shrinking need only hold its own.
        bar = record + (plan.tolerance if grows else -plan.tolerance)
        idle = 0 if race.score(subset) >= bar else idle + 1
        record = max(record, race.score(subset)) if not idle else record


def plus_minus(race: Race, plan: Plan) -> None:
    if plan.plus == plan.minus or min(plan.plus, plan.minus) < 0:
        raise CasewiseError("plus and minus must differ: the larger gives the direction.")
    _stepwise(race, plan, plan.plus, plan.minus)


def grouped(race: Race, plan: Plan) -> None:
    """Add groups while the score rises. Drop the groups that add nothing, and then features."""
    subset, score = plan.forced, -np.inf
    for _ in range(min(plan.most_groups or len(plan.units), len(plan.units))):
        option = race.best(plan.larger(subset))
        if race.score(option) <= score and len(subset) >= (plan.size or 0):
            break
        subset, score = race.step(option), race.score(option)
    while options := [each for each in plan.smaller(subset) if len(each) >= (plan.size or 0)]:
        if race.score(option := race.best(options)) < score - plan.tolerance:
            break
        subset = race.step(option)
    singles = [(feature,) for feature in subset if feature not in plan.forced]
    _stepwise(race, Plan(singles, plan.forced, plan.size, plan.tolerance, plan.patience), 0, 1)


def genetic(race: Race, plan: Plan) -> None:
    """Tournaments, uniform crossover and mutation. Each feature costs a little."""
    random, count = np.random.default_rng(plan.seed), len(plan.units)
    sizes = np.array([len(unit) for unit in plan.units])

    def subset_of(genome: np.ndarray) -> Subset:
        """Mend the genome to the wanted size, and to at least one unit."""
        order = np.argsort(random.random(count) - genome)
        room = sizes[genome].sum() if plan.size is None else plan.size - len(plan.forced)
        fitting = max(np.count_nonzero(sizes[order].cumsum() <= room), not plan.forced)
        genome[:] = np.isin(np.arange(count), order[:fitting])
        return plan.of(plan.units[at] for at in order[:fitting])

    def fitness(subset: Subset) -> float:
        return race.score(subset) - plan.tolerance * len(subset)

    genomes = random.random((_POPULATION, count)) < min(0.5, 8 / max(count, 1))
    record, idle = -np.inf, 0
    for _ in range(_GENERATIONS):
        subsets = list(map(subset_of, genomes))
        race.measure(subsets)
        ranking = np.argsort([-fitness(subset) for subset in subsets], kind="stable")
        if fitness(fittest := subsets[ranking[0]]) > record:
            record, idle = fitness(race.step(fittest)), 0
        elif (idle := idle + 1) >= 3 * plan.patience:
            break
        mothers, fathers = genomes[
            ranking[random.integers(_POPULATION, size=(3, 2, _POPULATION)).min(0)]
        ]
        children = np.where(random.random(mothers.shape) < 0.5, mothers, fathers)
        children ^= random.random(children.shape) < 1 / max(count, 1)
        genomes = np.vstack([genomes[ranking[:2]], children[2:]])


def exhaustive(race: Race, plan: Plan) -> None:
    most = len(plan.units) if plan.size is None else plan.size - len(plan.forced)
    least = 1 if plan.size is None or max(map(len, plan.units), default=1) > 1 else most
    every = (
        plan.of(units) for n in range(least, most + 1) for units in combinations(plan.units, n)
    )
    subsets = list(islice(every, MOST_SUBSETS + 1))
    if len(subsets) > MOST_SUBSETS:
        raise CasewiseError(
            f"An exhaustive search would try over {MOST_SUBSETS:,} subsets. Ask for fewer "
            "features, or use another search."
        )
    subsets += [plan.forced] * bool(plan.forced)
    for size in sorted(set(map(len, subsets))):
        race.step(race.best([subset for subset in subsets if len(subset) == size]))


def down_the_ranking(race: Race, plan: Plan, agreement: float) -> None:
    """Wang and Dai's search: take the units in their order, and keep each one that helps.

    It stops when `patience` units in a row have not helped, or when the folds' errors agree: their
    standard deviation is under `agreement` times their mean.
    """
    subset, idle = plan.forced, 0
    score = race.score(race.step(subset)) if subset else -np.inf
    for unit in plan.units:
        if idle >= plan.patience or len(subset) >= (plan.size or np.inf):
            return
        option, idle = race.best([tuple(sorted(subset + unit))]), idle + 1
        if race.score(option) > score + plan.tolerance:
            subset, score, idle = race.step(option), race.score(option), 0
            if (errors := 1 - race.known[subset]).std() < agreement * errors.mean() and len(
                errors
            ) > 1:
                return


SEARCHES: dict[str, Callable[[Race, Plan], None]] = {
    "forward": lambda race, plan: _stepwise(race, plan, 1, 0),
    "backward": lambda race, plan: _stepwise(race, plan, 0, 1),
    "plus-minus": plus_minus,
    "floating": lambda race, plan: _stepwise(race, plan, 1, 0, floats=True),
    "grouped": grouped,
    "genetic": genetic,
    "exhaustive": exhaustive,
}
