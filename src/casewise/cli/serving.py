"""The `casewise serve` command."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from casewise.cli import options as o
from casewise.cli import screen
from casewise.errors import CasewiseError, needing

Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")]


def serve(
    base: o.Base,
    port: Port = 8750,
    follow: Annotated[
        str | None, Option(metavar="LOG", help="Put a growing log's alerts in the inbox.")
    ] = None,
    analyst: Annotated[
        list[str] | None, Option(metavar="NAME", help="Make an analyst's token. Repeatable.")
    ] = None,
    reader: Annotated[
        list[str] | None, Option(metavar="NAME", help="Make a read-only token. Repeatable.")
    ] = None,
    tokens: Annotated[
        str | None,
        Option(metavar="FILE", help="Keep the tokens here, so that they outlast a restart."),
    ] = None,
    keep_days: Annotated[float, Option(min=0.001, help="How long alerts are kept.")] = 30,
    encoding: o.Encoding = None,
    decimal: o.Decimal = None,
) -> None:
    """Serve the console and the JSON API, on this machine only."""
    if follow and not Path(follow).is_file():
        raise CasewiseError(f"Cannot follow {follow}: there is no such file.")
    with screen.working(), needing("server"):
        from casewise.server import app
        from casewise.server.desk import Desk
        from casewise.server.tokens import Tokens
        from casewise.tables import ReadOptions

        cases = o.opened(base)
        known = Tokens.made(
            analyst or (), reader or (), Path(tokens).expanduser() if tokens else None
        )
        listener, desk = app.listen(port), Desk(cases, keep_days)
        app.warm(desk)
        application = app.application(desk, known)
    with listener, closing(desk):
        if follow:
            desk.follow(Path(follow), ReadOptions(encoding, None, decimal))
        address = f"http://{app.HOST}:{listener.getsockname()[1]}/"
        screen.say(f"Serving {base} at {address}. Ctrl-C stops it. The links hold the tokens:")
        for name, role, token in known.callers:
            screen.say(f"  {name} ({role}): {address}#token={token}")
        app.run(application, listener)
