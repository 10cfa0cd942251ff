"""The one checkpoint reader: both torch containers, pickled code, and files that are not checkpoints."""

import argparse
import io
import pickle
import pickletools
import re
import zipfile
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

import lemas_tools
from lemas_tools.errors import UnavailableError, UsageError
from lemas_tools.models.checkpoint import read_checkpoint
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.restricted_unpickler import Placeholder
from lemas_tools.models.run_directory import read_run
from lemas_tools.stages.train import train
from support.kits.containers import as_state_dict, save_from_gpu
from tests.models.support import FileCreatingPickle

both_containers = pytest.mark.parametrize("legacy", [False, True], ids=["zip", "legacy"])
DTYPES = [
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.complex64, torch.complex128),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool, torch.uint32),
]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + 64 * b"0" + b"\nsize 1000\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.pt"


def serialize_checkpoint(content, legacy, **options):
    torch.save(content, buffer := io.BytesIO(), _use_new_zipfile_serialization=not legacy, **options)
    return buffer.getvalue()


def split_legacy_file(data):
    """Its five pickles, then the storages."""
    stream, parts = io.BytesIO(data), []
    for _ in range(5):
        start = stream.tell()
        list(pickletools.genops(stream))
        parts.append(data[start : stream.tell()])
    return [*parts, stream.read()]


def rewrite_archive(file, compression=zipfile.ZIP_STORED, **replacements):
    with zipfile.ZipFile(file) as archive:
        members = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in (members | replacements).items():
            archive.writestr(f"model/{name}", data)


@st.composite
def draw_tensor(draw):
    shape = draw(st.lists(st.integers(0, 4), max_size=3))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 99)))
    tensor = (100 * torch.rand(shape, generator=generator)).to(draw(st.sampled_from(DTYPES)))
    views = [tensor, tensor[1:], tensor[::2], tensor.transpose(0, -1)] if shape else [tensor]
    return draw(st.sampled_from(views))


@given(st.dictionaries(st.text(max_size=4), draw_tensor(), max_size=4), st.booleans(), st.integers(2, 5))
def test_tensors_round_trip_exactly(tmp_path_factory, expected, legacy, protocol):
    file = tmp_path_factory.mktemp("round_trip") / "model.pt"
    file.write_bytes(serialize_checkpoint({"model": expected}, legacy, pickle_protocol=protocol))
    torch.testing.assert_close(read_checkpoint(file)["model"], expected, rtol=0, atol=0, check_stride=True)


@both_containers
def test_a_training_checkpoint_keeps_its_values_and_config(file, legacy):
    weight, tagged = torch.arange(6.0), torch.ones(2)
    tagged.note = "an attribute changes how a tensor is pickled"
    model = {"weight": weight, "tied": weight[2:], "parameter": torch.nn.Parameter(tagged), "tagged": tagged}
    plain = {
        "step": 3,
        "betas": (0.9, 0.98),
        "seen": {1},
        "raw": b"\xff\x00",
        "shape": weight.shape,
        "名": None,
    }
    config = argparse.Namespace(nhead=4, cache=defaultdict(list, a=[1]))
    save_from_gpu({"model": as_state_dict(model), "plain": plain, "config": config}, file, legacy)
    content = read_checkpoint(file)
    torch.testing.assert_close(dict(content["model"]), model, rtol=0, atol=0)
    assert (content["plain"], content["config"].nhead) == (plain, 4)
    content["model"]["weight"].zero_()
    assert not content["model"]["tied"].any()
    assert torch.equal(read_checkpoint(file)["model"]["weight"], weight)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_archive_repacked_by_another_tool_is_read(file, compression):
    expected = {str(dtype): torch.arange(5).to(dtype) for dtype in DTYPES}
    torch.save(expected, file)
    rewrite_archive(file, compression)
    torch.testing.assert_close(read_checkpoint(file), expected, rtol=0, atol=0)


@both_containers
def test_pickled_code_beside_tensors_is_not_run(file, legacy, tmp_path):
    save_from_gpu({"hook": FileCreatingPickle(tmp_path / "ran"), "weight": torch.arange(3)}, file, legacy)
    content = read_checkpoint(file)
    assert (type(content["hook"]), content["weight"].tolist()) == (Placeholder, [0, 1, 2])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("pickle_index", range(5))
def test_code_in_each_pickle_of_a_legacy_file_is_not_run(file, pickle_index, tmp_path):
    marker = tmp_path / "ran"
    parts = split_legacy_file(serialize_checkpoint({"weight": torch.arange(3)}, legacy=True))
    # Call the trap, discard its result, then build the original value.
    call = pickle.dumps(FileCreatingPickle(marker), 2).removesuffix(pickle.STOP) + pickle.POP
    parts[pickle_index] = call + parts[pickle_index]
    file.write_bytes(b"".join(parts))
    if pickle_index == 0:
        with pytest.raises(ValueError, match="not a PyTorch checkpoint"):
            read_checkpoint(file)
    else:
        assert read_checkpoint(file)["weight"].tolist() == [0, 1, 2]
    assert not marker.exists()
    torch.load(file, weights_only=False)
    assert marker.exists(), "the control: an unrestricted reader runs it"


def test_code_as_the_whole_pickle_of_a_zip_file_is_not_run(file, tmp_path):
    torch.save({}, file)
    rewrite_archive(file, **{"data.pkl": pickle.dumps(FileCreatingPickle(tmp_path / "ran"), 2)})
    with pytest.raises(ValueError, match="could run code"):
        read_checkpoint(file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("target", [b"torch._utils\n_rebuild_tensor_v2\n", b"any\nClass\n"])
def test_a_pickle_cannot_modify_the_reader(file, target):
    torch.save({}, file)
    state = pickle.dumps((None, {"__doc__": "modified"}), 2)
    rewrite_archive(file, **{"data.pkl": pickle.GLOBAL + target + state[:-1] + pickle.BUILD + pickle.STOP})
    with pytest.raises(ValueError, match="corrupt"):
        read_checkpoint(file)


@pytest.mark.parametrize(
    ("member", "data", "message"),
    [
        ("constants.pkl", b"", "TorchScript"),
        ("byteorder", b"big", "byte order"),
        ("data/0", b"1", "expected 12"),
    ],
)
def test_an_unsupported_archive_is_rejected(file, member, data, message):
    torch.save({"weight": torch.ones(3)}, file)
    rewrite_archive(file, **{member: data})
    with pytest.raises(ValueError, match=message):
        read_checkpoint(file)


@both_containers
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (torch.nn.Linear(2, 2), r"pickled torch\.nn\..*Linear instead"),
        (torch.ones(2), "holds a Tensor"),
        ({"weight": torch.tensor([1j]).conj()}, "not a supported checkpoint"),
    ],
)
def test_unsupported_content_is_named(file, legacy, content, message):
    save_from_gpu(content, file, legacy)
    with pytest.raises(ValueError, match=message):
        read_checkpoint(file)


@both_containers
def test_truncation_is_reported_at_any_length(file, legacy):
    data = serialize_checkpoint({"weight": torch.ones(20), "config": argparse.Namespace(nhead=4)}, legacy)
    for length in range(len(data) - 1, 15, -7):
        file.write_bytes(data[:length])
        with pytest.raises(ValueError, match=r"model\.pt is truncated"):
            read_checkpoint(file)


@given(st.booleans(), st.integers(0, 2000), st.integers(0, 255))
def test_a_corrupt_byte_raises_only_value_error(tmp_path_factory, legacy, offset, value):
    data = bytearray(serialize_checkpoint({"weight": torch.ones(3)}, legacy))
    data[offset % len(data)] = value
    file = tmp_path_factory.mktemp("corrupt") / "model.pt"
    file.write_bytes(data)
    try:
        assert isinstance(read_checkpoint(file), dict)
    except ValueError as error:
        assert str(error).startswith("model.pt ")


@pytest.mark.parametrize("name", ["model.pt", "model.safetensors"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>404</title>", "HTML page"),
    ],
)
def test_a_failed_download_is_named(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=message):
        read_checkpoint(tmp_path / name)


def test_a_truncated_run_is_named(tmp_path):
    save_file({"weight": torch.ones(20)}, file := tmp_path / "model.safetensors")
    file.write_bytes(file.read_bytes()[:-4])
    with pytest.raises(UnavailableError, match="truncated"):
        read_run(fetch_model(str(tmp_path)), "tts")


def test_fine_tuning_an_onnx_model_is_unsupported(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"\x08\x09")
    for model in ("kokoro", tmp_path / "model.onnx"):
        with pytest.raises(UsageError, match="fine-tuning it is not supported; use --model lemas-tts"):
            train("tts", [], tmp_path / "run", model=model, device="cpu")
    assert not (tmp_path / "run").exists()


def test_the_source_has_no_other_torch_reader():
    sources = Path(lemas_tools.__file__).parent.rglob("*.py")
    assert [
        file.name for file in sources if re.search(r"torch\.(jit\.)?load\(", file.read_text("utf-8"))
    ] == []
