"""`doctor`: is this machine fit to run the service?"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_runtime.commands.options.state import StateDirOption, whole_state_dir

if TYPE_CHECKING:
    from edge_runtime.deploy.findings import Finding


def doctor(
    config: Annotated[
        Path | None,
        typer.Option("--config", "-c", metavar="MAP", help="Also try its parts, ports and brokers. May be a folder."),
    ] = None,
    state_dir: StateDirOption = None,
) -> None:
    """Check the packages, the GPU, ports, brokers and the disk, and say how to mend each.

    Exits with 1 if anything would keep the service from working.
    """
    failed = False
    for level, subject, text, remedy in _findings(config, state_dir):
        print(f"{level:<5} {subject:<12} {text}", flush=True)
        if remedy:
            print(f"{'':<18} to mend: {remedy}", flush=True)
        failed |= level == "fail"
    raise typer.Exit(int(failed))


def _findings(config: Path | None, state_dir: Path | None) -> Iterator[Finding]:
    from edge_runtime.deploy import software

    # This comes before the other imports, which need the packages that it checks.
    yield from software.check_versions()

    from edge_runtime.deploy import imports
    from edge_runtime.sensor_map.site import valid_maps
    from edge_runtime.store.state.site import SiteDir

    maps = valid_maps(config) if config else []
    yield from (imported := list(imports.check_imports(maps)))
    unloaded = {finding.subject for finding in imported if finding.level == "fail"}
    yield from software.check_gpu_files()
    torch_works = True
    for device in dict.fromkeys(each.learner.device for each in maps) or ["auto"]:
        for finding in software.check_torch(device):
            torch_works &= finding[:2] != ("fail", "torch")
            yield finding
    for method in dict.fromkeys(each.learner.method for each in maps if torch_works):
        yield from software.check_learner(method)
    for provider in dict.fromkeys(each.learner.provider for each in maps) or ["auto"]:
        yield from software.check_providers(provider)
    try:
        from edge_runtime.deploy import surroundings
    except ImportError as error:  # as of pyserial
        if not any(str(error) in finding.text for finding in imported):
            yield imports.failure("sources", error)
        return
    site = SiteDir(whole_state_dir(state_dir))
    if not maps:
        yield from surroundings.check_sources(None, site.root.path)
    tried: list[object] = []
    for each in maps:
        sources = {name: x for name, x in each.sources.items() if x not in tried and name not in unloaded}
        own = each.model_copy(update={"sources": sources})
        yield from surroundings.check_sources(own, (site.task(each.task.name) if site.exists() else site.root).path)
        tried += own.sources.values()
    yield surroundings.check_disk(site.root.path)


def register(app: typer.Typer) -> None:
    app.command()(doctor)
