"""The sections under the matrix that set figures against each other."""

from dataclasses import replace

from harness.report import wording
from harness.report.document import Entry, Section, section, table
from harness.report.matrix import result, trained
from harness.report.survey import Survey
from harness.results import facets
from harness.results.cells import Cell
from harness.results.findings import SLOW_CARD_PERCENT, Contrast

# A ratio says so where its two sides differ in these.
_ASIDES = ("batch_size", "data_format", "found_batch", *facets.LENGTH, "learning_rate")


def precisions(survey: Survey) -> list[Section]:
    sections = []
    lower = facets.group(survey.precisions, lambda each: wording.precision(each.subject))
    for name, some in lower.items():
        rows = [_contrast(each, _place(survey, each.subject)) for each in some]
        sections += section(
            f"{name.upper()} over FP32",
            table(["network", "speed", "fp32", name], rows),
            f"Below 1, {name.upper()} is slower than FP32.",
        )
    return sections


def gpu_over_cpu(survey: Survey) -> list[Section]:
    rows = []
    for each in survey.gpu_over_cpu:
        name = Entry(wording.network(each.subject), survey.layout.details(each.subject))
        name, speed, cpu, gpu = _contrast(each, name)
        cpu = replace(cpu, notes=[*cpu.notes, *_where(survey, each.baseline)])
        gpu = replace(gpu, notes=[*gpu.notes, *_where(survey, each.subject)])
        rows.append([name, speed, cpu, gpu])
    return section("GPU over CPU", table(["network", "speed", "CPU", "GPU"], rows))


def scaling(survey: Survey) -> list[Section]:
    rows = [
        [
            _named(survey, each.subject),
            Entry(f"{each.baseline.facets['replicas']} → {each.subject.facets['replicas']}"),
            result(each.subject, each.ratio.subject),
            Entry(f"{each.ratio.value:.2f}×", rigid=True),
            Entry(wording.percent(each.efficiency), rigid=True),
        ]
        for each in survey.scaling
    ]
    return section(
        "Scaling",
        table(["network", "replicas", "result", "speed", "efficiency"], rows),
        "At 100%, speed grows as the number of replicas does, with the same batch on each.",
    )


def slow_cards(survey: Survey) -> list[Section]:
    rows = [
        [
            _named(survey, each.subject),
            Entry(_card(each.subject)),
            Entry(f"{-each.ratio.percent:.0f}% slower", _suspects(each), "bad", rigid=True),
            result(each.subject, each.ratio.subject),
            Entry(wording.figure(each.ratio.baseline), [_card(each.baseline)], rigid=True),
        ]
        for each in survey.slow_cards.values()
    ]
    return section(
        "Slow cards",
        table(["network", "card", "speed", "result", "median twin"], rows),
        f"More than {SLOW_CARD_PERCENT:g}% slower than cards of the same model doing the same work"
        " and, where there are repeats, beyond their noise.",
    )


def fastest(survey: Survey) -> list[Section]:
    rows = []
    for cell in survey.fastest:
        settings = survey.layout.details(cell)
        if (layout := cell.record.config.data_format) and layout not in settings:
            settings.append(layout)
        where = survey.layout.setup_of[cell].name if len(survey.layout.setups) > 1 else ""
        rows.append(
            [Entry(wording.network(cell)), result(cell), Entry(", ".join(settings)), Entry(where)]
        )
    unreliable = any(cell.figure and cell.failed for cell in survey.cells)
    return section(
        "Fastest settings",
        table(["network", "result", "settings", "device"], rows),
        "Settings that failed in some repeats are left out." if unreliable else "",
    )


def telemetry(survey: Survey) -> list[Section]:
    titles = ["network", "watts", "per joule", "TFLOP/s", "of peak", "max °C", "busy", "GPU GiB"]
    rows = []
    for cell in survey.cells:
        heat = [card.max_temperature_celsius for card in cell.cards]
        busy = [card.mean_utilization_percent for card in cell.cards]
        known_busy = [share / 100 for share in busy if share is not None]
        memory = cell.metric("peak_device_memory_bytes")
        figures = [
            _optional(cell.power_watts, "{:.0f}"),
            _optional(cell.metric("images_per_joule")),
            _optional(cell.metric("tflops")),
            wording.percent(cell.metric("peak_share")),
            _optional(max(filter(None, heat), default=None), "{:.0f}"),
            wording.percent(sum(known_busy) / len(known_busy) if known_busy else None),
            _optional(memory and memory / 2**30),
        ]
        rows.append([_named(survey, cell), *(Entry(text, rigid=True) for text in figures)])
    powered = any(row[2].text for row in rows)
    return section(
        "Power and arithmetic" if any(row[1].text for row in rows) else "Arithmetic",
        table(titles, rows),
        "Per joule: images, or sequences, for each joule that the cards drew." if powered else "",
    )


def training(survey: Survey) -> list[Section]:
    rows = []
    for cell in survey.cells:
        epoch, accuracy = cell.metric("seconds_per_epoch"), cell.metric("validation_accuracy")
        if epoch is not None or accuracy is not None:
            figures = [
                _optional(epoch),
                _optional(cell.metric("wall_seconds")),
                wording.percent(accuracy, 2),
                wording.percent(cell.metric("input_wait_share")),
            ]
            rows.append([_named(survey, cell), *(Entry(text, rigid=True) for text in figures)])
    titles = ["network", "s/epoch", "s wall time", "validation accuracy", "waiting for input"]
    return section("Training", table(titles, rows))


def _optional(amount: float | None, form: str = "") -> str:
    if amount is None:
        return ""
    return form.format(amount) if form else wording.number(amount)


def _where(survey: Survey, cell: Cell) -> list[str]:
    return [survey.layout.setup_of[cell].name] if len(survey.layout.setups) > 1 else []


def _named(survey: Survey, cell: Cell) -> Entry:
    return Entry(wording.network(cell), [*survey.layout.details(cell), *_where(survey, cell)])


def _place(survey: Survey, cell: Cell) -> Entry:
    row = survey.layout.row_of[cell]
    return Entry(row.name, [*row.notes, *_where(survey, cell)])


def _contrast(contrast: Contrast, name: Entry) -> list[Entry]:
    baseline, subject, ratio = contrast.baseline, contrast.subject, contrast.ratio
    slower = round(ratio.value, 2) < 1
    notes = [*(["slower"] if slower else []), *wording.changed(baseline, subject, _ASIDES)]
    notes += wording.on_trust(baseline, subject) + wording.on_trust(subject, baseline)
    return [
        name,
        Entry(f"{wording.number(ratio.value)}×", notes, "doubtful" if slower else None, rigid=True),
        trained(baseline, ratio.baseline),
        trained(subject, ratio.subject),
    ]


def _card(cell: Cell) -> str:
    names = [name for name in ("host", *facets.CARDS) if cell.facets[name]]
    return ", ".join(wording.phrase(name, cell.facets[name]) for name in names) or "unnamed"


def _suspects(contrast: Contrast) -> list[str]:
    """What could explain a slow card."""
    reasons = {reason for card in contrast.subject.cards for reason in card.throttle_reasons or ()}
    return [
        *(f"throttled: {reason}" for reason in sorted(reasons)),
        *wording.changed(contrast.baseline, contrast.subject, ("driver", "cpu", "memory_bytes")),
    ]
