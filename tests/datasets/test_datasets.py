import hashlib
import socket
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from scipy.io import loadmat

import narxsweep
from narxsweep import NarxsweepError
from narxsweep.datasets import download, published
from narxsweep.datasets.download import ArchiveMember, PublishedFile, fetch_file
from narxsweep.sweep.config.loading import load_config
from narxsweep.utils.settings import select_id_settings


def test_simulated_system_follows_equation():
    dataset = narxsweep.load_dataset(
        "simulated", equation="y(t) = 1e-1 -.5*y(t-2) + u(t-1)^2*y(t-1) - u(t)", noise=0, input_scale=0.5
    )
    u, y = dataset.signals.u[:, 0], dataset.signals.y
    np.testing.assert_allclose(y[2:], 0.1 - 0.5 * y[:-2] + u[1:-1] ** 2 * y[1:-1] - u[2:], atol=1e-14)
    assert dataset.true_terms == ("1", "y(t-2)", "u(t)", "y(t-1)*u(t-1)^2")


def test_dc_motor_input_is_piecewise_constant():
    signals = narxsweep.load_dataset("dc_motor").signals
    u, y = signals.u[:, 0], signals.y
    holds = np.diff(np.flatnonzero(np.diff(u)))
    assert len(y) == 1000 and 0 <= u.min() < u.max() <= 1 and 5 <= holds.min() < holds.max() <= 30


def test_dc_motor_noise_enters_recursion():
    signals = narxsweep.load_dataset("dc_motor").signals
    u, y = signals.u[:, 0], signals.y
    y1, y2, u1, u2 = y[1:-1], y[:-2], u[1:-1], u[:-2]
    linear = 1.7813 * y1 - 0.7962 * y2 + 0.0339 * u1 + 0.0338 * u2
    noise = y[2:] - linear - (-0.1597 * u1 - 0.1396 * u2) * y1 - (0.1297 * u1 + 0.1086 * u2 + 0.0085 * y2) * y2
    assert noise.std() == pytest.approx(0.001, rel=0.1)


def test_input_realisation_depends_only_on_seed():
    plain, longer, other = (
        narxsweep.load_dataset("s2", **s).signals for s in ({}, {"length": 900, "noise": 1}, {"seed": 1})
    )
    assert np.array_equal(plain.u, longer.u[:500]) and not np.array_equal(plain.u, other.u)


def test_coloured_input_keeps_variance():
    u = narxsweep.load_dataset("s6", input_pole=0.8, length=20_000).signals.u[:, 0]
    assert (u.std(), np.corrcoef(u[1:], u[:-1])[0, 1]) == pytest.approx((0.25, 0.8), rel=0.05)


def test_divergent_simulation_raises():
    with pytest.raises(NarxsweepError, match="diverged"):
        narxsweep.load_dataset("simulated", equation="1.5*y(t-1) + u(t-1)")


@pytest.mark.parametrize(
    ("name", "file", "shape", "test_length", "last_output"),
    [
        ("gas_furnace", "gas_furnace.csv", (2, 296), 0, 57.0),
        ("cascaded_tanks", "dataBenchmark.csv", (2, 1024), 1024, 3.6831),
        ("buck_converter", "buck_id.csv", (2, 1001), 999, 15.6),
        ("hair_dryer", "dryer.dat", (2, 500), 500, None),
        ("motor_generator", "y_cc.csv", (2, 500), 500, None),
        ("glass_furnace", "furnace.dat", (4, 624), 623, None),
        ("silverbox", "SNLS80mV.csv", (2, 65062), 21688, None),
        ("wiener_hammerstein", "WienerHammerBenchMark.mat", (2, 100_000), 78800, None),
        ("emps", "DATA_EMPS.mat", (2, 24841), 24841, None),
        ("coupled_drives_low", "DATAUNIF.MAT", (2, 400), 100, None),
        ("coupled_drives_high", "DATAUNIF.MAT", (2, 400), 100, None),
        ("winding", "winding.mat", (6, 1666), 834, None),
        ("power_plant", "powplant.mat", (6, 133), 67, None),
        ("thermic_wall", "thermic.mat", (3, 1120), 560, None),
        ("heating_system", "heating.mat", (2, 480), 321, None),
        ("flexible_structure", "flexibleStructure.mat", (3, 5682), 2841, None),
        ("cstr", "cstr.mat", (2, 5000), 2500, None),
        ("wing_flutter", "flutter.dat", (2, 512), 512, None),
        ("hydraulic_actuator", "actuator.mat", (2, 512), 512, None),
        ("uppsala_tanks", "tank.mat", (2, 1250), 1250, None),
        ("pilot_plant", "training_set.csv", (2, 711), 359, None),
        ("f16", "f-16.txt", (3, 16384), 16384, None),
        ("two_heaters", "tclab.txt", (3, 449), 150, None),
        ("ball_and_hoop", "randomStepSequence.mat", (2, 5433), 2717, None),
    ],
)
def test_published_data_has_usual_split(data_file, name, file, shape, test_length, last_output):
    data_file(file)
    train, test = narxsweep.load_dataset(name).usual_split()
    assert (train.values.shape, len(test or ())) == (shape, test_length)
    assert last_output in (None, train.y[-1])


@pytest.mark.parametrize(
    ("name", "settings", "file", "variable", "columns"),
    [
        ("winding", {"output": 1}, "winding.mat", "winding", [6, 0, 1, 2, 3, 4]),
        ("power_plant", {}, "powplant.mat", "powplant", [6, 1, 2, 3, 4, 5]),
        ("flexible_structure", {"output": 27}, "flexibleStructure.mat", "flexibleStructure", [29, 0, 1]),
        ("cstr", {}, "cstr.mat", "cstr", [2, 1]),
    ],
)
def test_published_matrix_gives_expected_columns(data_file, name, settings, file, variable, columns):
    matrix = loadmat(data_file(file))[variable]
    train, test = narxsweep.load_dataset(name, **settings).usual_split()
    assert np.array_equal(np.hstack([train.values, test.values]), matrix[:, columns].T)


def test_real_records_datasets_have_test_rows(data_file):
    data_file("gas_furnace.csv")
    options = load_config("real_records").options["dataset"]
    tests = {option.name: option.choices[0].build().usual_split()[1] for option in options}
    assert None not in tests.values() and len(tests["gas_furnace"]) == 99


def test_default_holdout_is_excluded_from_identity():
    assert select_id_settings(published.gas_furnace, {"holdout": None}) == {}


def test_uppsala_tanks_defaults_to_second_tank(data_file):
    levels = loadmat(data_file("tank.mat"))["y"]
    assert np.array_equal(narxsweep.load_dataset("uppsala_tanks").signals.y, levels[1])


def test_silverbox_test_option_selects_record(data_file):
    data_file("SNLS80mV.csv")
    arrow, inner = (narxsweep.load_dataset("silverbox", test=name).test for name in ("arrow", "arrow_no_extrapolation"))
    assert (len(arrow), arrow.sample_time) == (40475, 1 / 610.35) and np.array_equal(inner.y, arrow.y[:32000])


def test_silverbox_default_identity_is_stable(data_file):
    data_file("SNLS80mV.csv")
    usual = narxsweep.load_dataset("silverbox")
    assert (
        usual.fingerprint == "ef40f567ed4ea322" and select_id_settings(published.silverbox, {"test": "multisine"}) == {}
    )


@pytest.fixture
def served_file(tmp_path, monkeypatch):
    """Serve a file on loopback, with an empty cache."""
    (tmp_path / "rig.csv").write_bytes(b"1,2\n")
    monkeypatch.delenv("NARXSWEEP_DATA", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(download.platformdirs, "user_cache_dir", lambda _: tmp_path / "cache")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield PublishedFile(f"http://127.0.0.1:{server.server_port}/rig.csv", hashlib.sha256(b"1,2\n").hexdigest())
        server.shutdown()


def test_file_is_downloaded_once(served_file, tmp_path):
    assert fetch_file(served_file).read_bytes() == b"1,2\n"
    (tmp_path / "rig.csv").unlink()
    assert fetch_file(served_file) == tmp_path / "cache" / "data" / "rig.csv"


def test_download_with_wrong_hash_is_discarded(served_file, tmp_path):
    with pytest.raises(NarxsweepError, match="another SHA-256"):
        fetch_file(served_file._replace(sha256="0" * 64))
    assert not list((tmp_path / "cache").rglob("*.csv"))


def test_download_error_explains_manual_installation(served_file, tmp_path):
    (tmp_path / "rig.csv").unlink()
    with pytest.raises(NarxsweepError, match=r"rig\.csv.*put it in .*cache.*NARXSWEEP_DATA"):
        fetch_file(served_file)


def test_user_directory_takes_precedence(served_file, tmp_path, monkeypatch):
    monkeypatch.setenv("NARXSWEEP_DATA", str(tmp_path))
    assert fetch_file(served_file) == tmp_path / "rig.csv"


def test_modified_user_file_is_rejected(served_file, tmp_path, monkeypatch):
    monkeypatch.setenv("NARXSWEEP_DATA", str(tmp_path))
    (tmp_path / "rig.csv").write_bytes(b"1,3\n")
    with pytest.raises(NarxsweepError, match="not the published file"):
        fetch_file(served_file)


def test_archive_member_is_extracted_unless_present_locally(served_file, tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "all.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "rig.csv", "inner/rig.csv")
    digest = hashlib.sha256((tmp_path / "all.tar.gz").read_bytes()).hexdigest()
    archive = PublishedFile(served_file.url.replace("rig.csv", "all.tar.gz"), digest)
    member = ArchiveMember(archive, "inner/rig.csv", served_file.sha256)
    with monkeypatch.context() as patch:
        patch.setenv("NARXSWEEP_DATA", str(tmp_path))
        assert fetch_file(member) == tmp_path / "rig.csv" and not (tmp_path / "cache").exists()
    assert fetch_file(member) == tmp_path / "cache" / "data" / "rig.csv"
    assert fetch_file(member).read_bytes() == b"1,2\n"


def test_download_times_out(served_file, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server, pytest.raises(NarxsweepError, match="Timeout"):
        fetch_file(served_file._replace(url=f"http://127.0.0.1:{unresponsive_server.getsockname()[1]}/rig.csv"))
