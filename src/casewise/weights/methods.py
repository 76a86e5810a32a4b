"""The weighting methods, by name."""

from collections.abc import Callable
from functools import partial

from casewise.errors import CasewiseError, quoted, unknown
from casewise.similarity.space import Space
from casewise.weights import auto, experts, gain, genetic, pull_push, rough
from casewise.weights.examples import Examples
from casewise.weights.experts import Panel
from casewise.weights.fitting import Method
from casewise.weights.profiles import Learned, Profiles

Adjuster = Callable[[Examples, Learned], Learned]


FROM_DATA: dict[str, Method] = {
    "auto": auto.learn,
    "equal": auto.equal,
    "gain": gain.learn,
    "rough": rough.learn,
}
FROM_EXPERTS = {"expert": experts.learn_subjective, "composite": experts.learn_composite}
ADJUSTING = ("pull-push", "genetic")
NAMES = (*FROM_DATA, *FROM_EXPERTS, *ADJUSTING)


def spelled(name: str) -> str:
    return name.strip().casefold().replace("_", "-")


def chosen(name: str | None, has_experts: bool, has_labels: bool = True) -> str:
    """The method that the user means, if it can run."""
    method = spelled(name or ("composite" if has_experts else "auto"))
    if method not in NAMES:
        raise unknown("weighting method", name, NAMES)
    if not has_labels and method not in ("auto", "equal"):
        raise CasewiseError(f"{quoted(method)} weights need labels.")
    if has_experts != (method in FROM_EXPERTS):
        need = "use no questionnaires" if has_experts else "need questionnaires. Pass --experts"
        raise CasewiseError(f"{quoted(method)} weights {need}.")
    return method if has_labels else "equal"


def adjuster(name: str, seed: int = 0, since: int = 0) -> Adjuster:
    if name == "genetic":
        return partial(genetic.adjust, seed=seed)
    return partial(pull_push.adjust, since=since)


def get(name: str, panel: Panel | None = None, seed: int = 0) -> Method:
    """With nothing to adjust yet, the adjusting methods start halfway between equal and gain."""
    if name in FROM_DATA:
        return FROM_DATA[name]
    if name in FROM_EXPERTS:
        assert panel is not None
        return partial(FROM_EXPERTS[name], panel=panel)

    def learn(examples: Examples, plain: Space) -> list[Learned]:
        start = (gain.learn(examples, plain)[0].profiles.overall + 1 / len(plain.scales)) / 2
        return [adjuster(name, seed)(examples, Learned(plain, Profiles(start)))]

    return learn
