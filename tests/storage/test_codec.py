"""Record schemas fix the keys, and a class's annotations drive decoding."""

import json
import subprocess
import sys
from dataclasses import dataclass
from typing import NamedTuple

import pytest

from bayesval.storage.codec import RecordCodec, RecordSchema


class Check(NamedTuple):
    assumption: str
    interval: tuple[float, float] | None
    is_met: bool = True


type ChecksByChannel = dict[str, tuple[Check, ...]]


@dataclass
class Report:
    checks: ChecksByChannel
    notes: list[str]


CODEC = RecordCodec(
    [
        RecordSchema(
            Check,
            json=("assumption", ("has_interval", lambda check: check.interval is not None)),
            saved=("assumption", "interval", ("met", "is_met")),
        ),
        RecordSchema(
            Report, json=("checks", "notes"), saved=("notes", "checks"), optional=("notes",)
        ),
    ]
)
REPORT = Report({"force": (Check("normal", (0.0, 1.0)), Check("drift", None, False))}, ["note"])


def test_record_has_keys_of_its_target_in_order():
    check = REPORT.checks["force"][1]
    assert (
        json.dumps(CODEC.encode_value(check, "json"))
        == '{"assumption": "drift", "has_interval": false}'
    )
    assert (
        json.dumps(CODEC.encode_value(check, "saved"))
        == '{"assumption": "drift", "interval": null, "met": false}'
    )


def test_empty_optional_key_is_omitted():
    assert CODEC.encode_value(Report({}, []), "json") == {"checks": {}}


def test_decoding_restores_nested_classes_and_containers():
    decoded = CODEC.decode_record(
        Report, json.loads(json.dumps(CODEC.encode_value(REPORT, "saved")))
    )
    assert repr(decoded) == repr(REPORT)


def test_decoding_defaults_absent_key_and_ignores_unknown_key():
    record = {"assumption": "normal", "interval": None, "removed": 1}
    assert CODEC.decode_record(Check, record) == Check("normal", None, True)


def test_renamed_attribute_raises_instead_of_changing_format():
    codec = RecordCodec([RecordSchema(Check, saved=("assumption", "met"))])
    with pytest.raises(AttributeError, match="met"):
        codec.encode_value(Check("normal", None), "saved")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "excluded_module"),
    [
        ("import bayesval.report.record", "xarray"),
        ("bv.validate([1.0, 2, 4, 8], [2.0, 3, 5, 9]).save('result.nc')", "bayesval.plan"),
    ],
)
def test_record_layer_does_not_import_unneeded_module(statement, excluded_module, tmp_path):
    script = f"import sys, bayesval as bv; {statement}; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path)
    assert excluded_module not in output.split()
