import html
import re

import numpy as np
import pytest
import xarray as xr

import bayesval as bv

TIME = np.arange(100) / 10


def strip_markup(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


@pytest.fixture(scope="session")
def make_runs():
    """A factory of noisy sine curves with coordinates and units."""

    def make_noisy_sines(run_count, *, seed, bias=0.0, channels=("force",), unit="kN", time=TIME):
        rng = np.random.default_rng(seed)
        values = (
            np.sin(time - time[0])[:, None]
            + bias
            + rng.normal(0, 0.05, (run_count, 1, len(channels)))
        )
        coords = {"time": ("time", time, {"units": "s"}), "channel": list(channels)}
        values += rng.normal(0, 0.02, values.shape)
        return xr.DataArray(values, coords, ("run", "time", "channel"), attrs={"units": unit})

    return make_noisy_sines


@pytest.fixture
def render_sections(tmp_path):
    """A function that writes tmp_path/report.html, and returns its sections' text by ID."""

    def write_and_parse(subject, *, keep_markup=False, **options):
        is_ranking = isinstance(subject, bv.Ranking)
        write = bv.report.write_ranking_report if is_ranking else bv.report.write_report
        write(subject, tmp_path / "report.html", **options)
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        sections = re.findall(r'<section id="(\w+)"[^>]*>(.*?)</section>', page, re.DOTALL)
        return {name: body if keep_markup else strip_markup(body) for name, body in sections}

    return write_and_parse


@pytest.fixture(scope="session")
def result(make_runs):
    """A simulation that is 1 kN too high from 3 to 3.9 s."""
    bias = np.zeros((len(TIME), 1))
    bias[30:40] = 1
    return bv.validate(
        make_runs(5, seed=0), make_runs(5, seed=1, bias=bias), window=25, permutations=39
    )


@pytest.fixture(scope="session")
def unusual_names():
    """Names with HTML, TeX, Jinja syntax, rare glyphs or excessive length."""
    return [
        "<b>bold</b> & <script>document.title='ran'</script>",
        '"><img src=missing.png>',
        "$x_$ {{ 7 * 7 }}",
        "_温度 \U00010000",
        "thermocouple " * 40 + "7",
    ]


@pytest.fixture(scope="session")
def multichannel_result(make_runs, unusual_names):
    """One channel for each of ``unusual_names``, in order of increasing skill."""
    bias = np.linspace(1, 0, len(unusual_names))
    sides = (
        make_runs(3, seed=0, channels=unusual_names),
        make_runs(3, seed=1, channels=unusual_names, bias=bias),
    )
    return bv.validate(*sides)


@pytest.fixture(scope="session")
def ranking(make_runs, unusual_names):
    """One model for each of ``unusual_names``, best first. The last has one run."""
    models = {
        name: make_runs(3, seed=index + 1, bias=0.4 * index)
        for index, name in enumerate(unusual_names[:-1])
    }
    return bv.compare(
        make_runs(4, seed=0), models | {unusual_names[-1]: make_runs(1, seed=9, bias=2)}
    )


@pytest.fixture(scope="session")
def assessment(make_runs, unusual_names):
    """Two models in four cases: valid, invalid, calibration, and with a missing file."""
    cases = [
        {
            "name": unusual_names[index],
            "at": {unusual_names[2]: index + 1},
            "reference": make_runs(3, seed=index, bias=3, channels=unusual_names[:1]),
            "simulation": {
                name: make_runs(1, seed=9, bias=3 + index + extra_bias, channels=unusual_names[:1])
                for extra_bias, name in enumerate(unusual_names[3:])
            },
            "calibration": index == 2,
        }
        for index in range(4)
    ]
    cases[3]["reference"] = "<i>lost</i>.csv"
    plan = {"title": unusual_names[0], "intended_use": unusual_names[1], "case": cases}
    plan |= {"accept": {"tolerance": 0.5, "limits": {"bias": 0.5}}, "defaults": {"draws": 100}}
    return bv.run_plan(plan | {"predict": {"at": {unusual_names[2]: 9}}}, workers=1)
