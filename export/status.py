"""Refusals. They are TensorFlow's own errors, so that the server's checks and the graph's travel the same way."""

import grpc
import tensorflow as tf

# Room for 64 queries with the longest history and exclusion list, if their ids are no longer than UUIDs.
MAX_REQUEST_BYTES = 32 * 2**20
# TF Serving cuts a gRPC message here, since a longer one can overflow the trailer that carries it.
_MAX_MESSAGE_LENGTH = 1024
# TensorFlow and gRPC number their codes alike.
GRPC_CODES = {code.value[0]: code for code in grpc.StatusCode}


class TooLargeError(tf.errors.ResourceExhaustedError):
    """Over REST it is a 413, which tells a caller not to send the same again."""

    def __init__(self, what: str) -> None:
        super().__init__(None, None, f"{what} is over {MAX_REQUEST_BYTES:,} bytes. Send fewer queries at a time.")


def invalid(message: str) -> tf.errors.OpError:
    return tf.errors.InvalidArgumentError(None, None, message)


def not_found(message: str) -> tf.errors.OpError:
    return tf.errors.NotFoundError(None, None, message)


def queue_full(size: str) -> tf.errors.OpError:
    message = f"The server is overloaded: its queue of {size} requests is full. Try again later."
    return tf.errors.UnavailableError(None, None, message)


def waited_too_long(size: str) -> tf.errors.OpError:
    message = (
        f"The server is overloaded: timeout exceeded while waiting in its queue of {size} requests. Try again later."
    )
    return tf.errors.ResourceExhaustedError(None, None, message)


def stopping() -> tf.errors.OpError:
    return tf.errors.UnavailableError(None, None, "The server is stopping.")


def cancelled() -> tf.errors.OpError:
    return tf.errors.CancelledError(None, None, "The caller has gone.")


def message_of(error: tf.errors.OpError) -> str:
    message = error.message
    return message if len(message) <= _MAX_MESSAGE_LENGTH else message[:_MAX_MESSAGE_LENGTH] + "...TRUNCATED"
