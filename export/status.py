"""Refusals. They are TensorFlow's own errors, so that the server's checks and the graph's travel the same way."""

import tensorflow as tf

# Room for 64 queries with the longest history and exclusion list, if their ids are no longer than UUIDs.
MAX_REQUEST_BYTES = 32 * 2**20
# TF Serving cuts a gRPC message here, since a longer one can overflow the trailer that carries it.
_MAX_MESSAGE_LENGTH = 1024


class TooLargeError(tf.errors.ResourceExhaustedError):
    """Over REST it is a 413, which tells a caller not to send the same again."""

    def __init__(self, what: str) -> None:
        super().__init__(None, None, f"{what} is over {MAX_REQUEST_BYTES:,} bytes. Send fewer queries at a time.")


def invalid(message: str) -> tf.errors.OpError:
    return tf.errors.InvalidArgumentError(None, None, message)


def not_found(message: str) -> tf.errors.OpError:
    return tf.errors.NotFoundError(None, None, message)


def message_of(error: tf.errors.OpError) -> str:
    message = error.message
    return message if len(message) <= _MAX_MESSAGE_LENGTH else message[:_MAX_MESSAGE_LENGTH] + "...TRUNCATED"
