"""Trains a Keras ResNet with Horovod, on random images that differ from rank to rank.

    mpirun -np 2 python horovod_resnet.py

Each rank prints the MPI library that it loaded, and digests of its data and of its weights before
and after the timed steps. Rank 0 prints the speed of the whole job.
"""

import argparse
import hashlib
import re
import socket
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import horovod.tensorflow.keras as hvd  # type: ignore[import-not-found]
import tensorflow as tf  # type: ignore[import-untyped]

IMAGE = (32, 32, 3)
CLASSES = 10


def convolve(x: Any, filters: int, size: int, strides: int = 1) -> Any:
    x = tf.keras.layers.Conv2D(filters, size, strides, padding="same", use_bias=False)(x)
    return tf.keras.layers.BatchNormalization()(x)


def resnet8() -> Any:
    image = tf.keras.Input(IMAGE)
    x = tf.nn.relu(convolve(image, 16, 3))
    for filters, strides in (16, 1), (32, 2), (64, 2):
        residual = convolve(tf.nn.relu(convolve(x, filters, 3, strides)), filters, 3)
        x = tf.nn.relu(residual + (x if strides == 1 else convolve(x, filters, 1, strides)))
    x = tf.keras.layers.GlobalAveragePooling2D()(x)
    return tf.keras.Model(image, tf.keras.layers.Dense(CLASSES, activation="softmax")(x))


def resnet50() -> Any:
    return tf.keras.applications.ResNet50(weights=None, input_shape=IMAGE, classes=CLASSES)


def digest(tensors: Iterable[Any]) -> str:
    values = (tf.debugging.check_numerics(tensor, "diverged").numpy() for tensor in tensors)
    return hashlib.sha256(b"".join(value.tobytes() for value in values)).hexdigest()[:12]


def mpi_libraries() -> str:
    paths = re.findall(r"/.*/libmpi(?:_abi|ch)?\.so.*", Path("/proc/self/maps").read_text())
    return ",".join(sorted(set(paths)))


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a ResNet on synthetic data.")
    parser.add_argument("--resnet50", action="store_true", help="in place of ResNet-8")
    parser.add_argument("--batch", type=int, default=16, help="images per rank and step")
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()

    hvd.init()
    tf.keras.utils.set_random_seed(hvd.rank())
    images = tf.random.uniform((options.batch, *IMAGE))
    labels = tf.random.uniform((options.batch,), maxval=CLASSES, dtype=tf.int32)
    data = tf.data.Dataset.from_tensors((images, labels)).repeat()

    model = resnet50() if options.resnet50 else resnet8()
    optimizer = hvd.DistributedOptimizer(tf.keras.optimizers.SGD(0.001 * hvd.size()))
    model.compile(optimizer, "sparse_categorical_crossentropy")

    # The first steps compile the graph, and give every rank the weights of rank 0.
    broadcast = hvd.callbacks.BroadcastGlobalVariablesCallback(0)
    model.fit(data, steps_per_epoch=2, callbacks=[broadcast], verbose=0)

    # Only trainable weights are compared, because batch normalisation statistics differ by rank.
    before = digest(model.trainable_weights)
    start = time.perf_counter()
    model.fit(data, steps_per_epoch=options.steps, verbose=0)
    speed = hvd.size() * options.batch * options.steps / (time.perf_counter() - start)

    print(
        f"rank {hvd.rank()} of {hvd.size()} on {socket.gethostname()}: data {digest([images])}",
        f"weights {before} -> {digest(model.trainable_weights)} library {mpi_libraries()}",
    )
    if hvd.rank() == 0:
        print(f"{speed:.1f} images per second")


if __name__ == "__main__":
    main()
