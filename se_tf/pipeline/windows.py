"""Cuts windows out of recordings, in the graph."""

import weakref
from collections.abc import Sequence

from se_tf.backend import tf
from se_tf.backend.tf import Tensor
from se_tf.corpus.stores.store import Recordings, Store

# A batch of audio as one float32 [samples] tensor for each row. TensorFlow spreads an op on a
# whole batch over its threads, which triples its CPU time; a row stays in one core's cache.
Rows = Sequence[Tensor]

_variables: weakref.WeakKeyDictionary[Store, Tensor] = weakref.WeakKeyDictionary()


def _as_variable(store: Store) -> Tensor:
    """Shares the store's memory. tf.data would copy a constant every time an epoch starts."""
    if store not in _variables and store.samples is not None:
        with tf.device("CPU:0"):
            shared = tf.experimental.dlpack.from_dlpack(store.samples.__dlpack__())
            _variables[store] = tf.Variable(shared, trainable=False)
    return _variables[store]


class Windows:
    """Reads windows of `recordings`; with `looped`, a window may run past a file's end."""

    def __init__(self, recordings: Recordings, looped: bool = False) -> None:
        self._looped = looped
        with tf.device("CPU:0"):
            self._starts = tf.constant(recordings.starts)
            self._sizes = tf.constant(recordings.lengths)
        self._decoder, self.powers = None, recordings.powers
        if recordings.store.samples is None:
            from se_tf.pipeline.graph_decoder import GraphDecoder

            self._decoder = GraphDecoder(recordings)
            self.powers = self._decoder.powers
        else:
            self._samples = _as_variable(recordings.store)

    def read(self, files: Tensor, offsets: Tensor, lengths: Tensor, width: int | Tensor) -> Rows:
        """Returns a row of `width` for each of `files`, flattened, with zeros after its length."""
        paddings = tf.unstack((width - tf.reshape(lengths, [-1, 1, 1])) * [0, 1])
        rows = list(map(tf.pad, self.pieces(files, offsets, lengths), paddings))
        for row in rows:
            row.set_shape([width if isinstance(width, int) else None])
        return rows

    def pieces(self, files: Tensor, offsets: Tensor, lengths: Tensor) -> Rows:
        """The same windows, each at its own length."""
        files, offsets, lengths = (tf.reshape(x, [-1, 1]) for x in (files, offsets, lengths))
        if self._decoder:
            arrays = [self._decoder.decode(file) for file in tf.unstack(files[:, 0])]
            starts = tf.zeros_like(offsets)
        else:
            arrays = [self._samples.value()] * files.shape[0]
            starts = tf.gather(self._starts, files)
        if self._looped:
            sizes = tf.gather(self._sizes, files)
            wraps = offsets + lengths > sizes
            skips = tf.where(wraps, offsets, tf.zeros_like(offsets))
            pieces = _slices(arrays, starts + offsets - skips, tf.where(wraps, sizes, lengths))
            # For a window inside its file, this tile and the slice after it copy nothing.
            repeats = tf.unstack(tf.maximum((skips + lengths + sizes - 1) // sizes, 1))
            pieces = _slices(list(map(tf.tile, pieces, repeats)), skips, lengths)
        else:
            pieces = _slices(arrays, starts + offsets, lengths)
        return pieces


def _slices(arrays: list[Tensor], starts: Tensor, lengths: Tensor) -> list[Tensor]:
    return list(map(tf.slice, arrays, tf.unstack(starts), tf.unstack(lengths)))
