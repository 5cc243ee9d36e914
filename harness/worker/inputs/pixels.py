"""Operations on one image."""

from __future__ import annotations

from typing import Callable

import tensorflow as tf


def decode(encoded: tf.Tensor, choose_window: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """A part of an image, as RGB bytes. The content tells the format; names often lie.

    `choose_window` takes [height, width] and gives [top, left, height, width].
    """

    def jpeg() -> tf.Tensor:
        window = choose_window(tf.image.extract_jpeg_shape(encoded)[:2])
        return tf.image.decode_and_crop_jpeg(encoded, window, channels=3)

    def other() -> tf.Tensor:
        image = tf.cond(_starts_with(encoded, b"BM"), bitmap, png_or_gif)
        top, left, height, width = tf.unstack(choose_window(tf.shape(image)[:2]), num=4)
        return image[top : top + height, left : left + width]

    def bitmap() -> tf.Tensor:
        image = tf.image.decode_bmp(encoded)  # older versions cannot change the number of channels
        return tf.gather(image, tf.minimum([0, 1, 2], tf.shape(image)[2] - 1), axis=2)

    def png_or_gif() -> tf.Tensor:
        return tf.io.decode_image(encoded, channels=3, expand_animations=False)

    image = tf.cond(_starts_with(encoded, b"\xff\xd8\xff"), jpeg, other)
    return tf.ensure_shape(image, [None, None, 3])


def distort_colour(image: tf.Tensor, seed: int) -> tf.Tensor:
    """tf_cnn_benchmarks' --distortions, with its ranges, on RGB values from 0 to 255."""
    image = tf.image.random_brightness(image / 255, 32 / 255, seed=seed + 1)
    image = tf.image.random_saturation(image, 0.5, 1.5, seed=seed + 2)
    image = tf.image.random_hue(image, 0.2, seed=seed + 3)
    image = tf.image.random_contrast(image, 0.5, 1.5, seed=seed + 4)
    return tf.clip_by_value(image, 0, 1) * 255


def to_bytes(image: tf.Tensor) -> tf.Tensor:
    """Round values that lie between 0 and 255."""
    return tf.cast(image + 0.5, tf.uint8)


def _starts_with(encoded: tf.Tensor, signature: bytes) -> tf.Tensor:
    return tf.equal(tf.strings.substr(encoded, 0, len(signature)), signature)
