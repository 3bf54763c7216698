"""What tasks share reaches a worker once, and unchanged."""

import pickle
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from phenoz.errors import InputError
from phenoz.runtime.parcels import Packer


@dataclass(frozen=True, eq=False)
class Model:
    values: np.ndarray
    names: list[str]

    def at(self, index, *, scale):
        return self, self.values[index] * scale


def sent(packer, task):
    return pickle.loads(pickle.dumps(packer.pack(task)))


def test_a_shared_value_is_written_once_and_opened_once(tmp_path):
    model = Model(np.arange(100_000.0), [f"file{n}" for n in range(20_000)])
    packer = Packer(tmp_path)
    packed = [sent(packer, partial(model.at, index, scale=2)) for index in range(50)]
    copies, values = zip(*(task.open()() for task in packed), strict=True)
    assert list(values) == list(range(0, 100, 2))
    assert all(copy is copies[0] for copy in copies)
    assert copies[0].names == model.names
    assert len(list(tmp_path.iterdir())) == 2  # The array, and the rest of the model.
    assert max(len(pickle.dumps(task)) for task in packed) < 2000


def test_an_array_is_shared_from_within_each_tasks_own_values(tmp_path):
    packer, array = Packer(tmp_path), np.ones(100_000)
    for index in range(5):
        assert sent(packer, partial(len, [array] * index)).open()() == index
    assert len(list(tmp_path.iterdir())) == 1


def test_a_new_array_at_an_old_ones_address_is_not_taken_for_it(tmp_path):
    packer = Packer(tmp_path)
    packed = [sent(packer, partial(np.max, np.full(10_000, n))) for n in range(20)]
    assert [task.open()() for task in packed] == list(range(20))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("writeable", [True, False])
def test_arrays_keep_what_compiled_kernels_depend_on(tmp_path, order, writeable):
    array = np.arange(40_000, dtype=np.float32).reshape(-1, 4).copy(order)
    array.flags.writeable = writeable
    copy = sent(Packer(tmp_path), partial(np.asanyarray, array)).open()()
    assert_array_equal(copy, array, strict=True)
    assert type(copy) is np.ndarray
    assert (copy.strides, copy.flags.writeable) == (array.strides, writeable)


def test_a_changed_file_is_not_unpickled(tmp_path):
    packed = sent(Packer(tmp_path), partial(len, "x" * 100_000))
    next(tmp_path.iterdir()).write_bytes(pickle.dumps("other"))
    with pytest.raises(InputError, match="was changed during the run"):
        packed.open()
