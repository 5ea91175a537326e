"""`edge-runtime devices`"""

from __future__ import annotations

import sys

import typer


def devices() -> None:
    """Check GPU training against the CPU, and time each device and provider."""
    from edge_runtime.common.tables import table
    from edge_runtime.predictor.providers import first_line, open_checked, time_one_frame
    from edge_runtime.predictor.session import PROVIDERS
    from edge_runtime.training import check_devices

    problem, checks = check_devices()
    notes, rows, wrong = {"training on cuda": problem} if problem else {}, [], []
    for check in checks:
        print(f"Checked {check.case}.", file=sys.stderr)
        rows += [[check.case, f"training step on {name}", f"{s * 1e6:,.0f}"] for name, s in check.step_seconds.items()]
        if check.difference is not None:
            notes[f"training {check.case}"] = f"cuda's probabilities differ from cpu's by {check.difference:.1e}"
        wrong += [] if check.agrees else [check.case]
        for provider in PROVIDERS:
            try:
                seconds = time_one_frame(open_checked(check.exported, provider), check.exported)
            except Exception as error:  # those of ONNX Runtime share no other base
                notes[f"predicting with {provider}"] = first_line(error)
                wrong += [check.case] if provider == "cpu" else []
            else:
                rows.append([check.case, f"prediction with {provider}", f"{seconds * 1e6:,.0f}"])
    print(table(["model", "what", "µs"], rows), "", *(f"{what}: {note}" for what, note in notes.items()), sep="\n")
    if wrong:
        print(f"Wrong results for {', '.join(wrong)}. Set learner.device to cpu, and run doctor.", file=sys.stderr)
        raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    app.command()(devices)
