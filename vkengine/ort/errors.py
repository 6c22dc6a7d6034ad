"""onnxruntime's exceptions. Each is also the vkengine error that it stands for."""

from collections.abc import Iterator
from contextlib import contextmanager

from vkengine.core.errors import Error, InputError, ModelError, UnsupportedError


class Fail(Error):
    """A run failed for a reason other than its arguments."""


class InvalidArgument(InputError):
    """A feed, a name or an option is not valid."""


class InvalidGraph(ModelError):
    """The model contradicts itself."""


class InvalidProtobuf(ModelError):
    """The file is not an ONNX model."""


class NoSuchFile(Error):
    """The model's file does not exist."""


class NotImplemented(UnsupportedError):
    """The model or an option needs something that vkengine or the device lacks."""


class RuntimeException(Error):
    """Never raised, like the next three, but applications name it in `except` clauses."""


class EPFail(Error):
    """See `RuntimeException`."""


class EngineError(Error):
    """See `RuntimeException`."""


class NoModel(Error):
    """See `RuntimeException`."""


@contextmanager
def translated(for_model_error: type[Error] = Fail) -> Iterator[None]:
    """Raise the engine's errors as onnxruntime's, which depend on the stage for a bad model."""
    try:
        yield
    except FileNotFoundError as error:
        raise NoSuchFile(str(error)) from error
    except InputError as error:
        raise InvalidArgument(str(error)) from error
    except ModelError as error:
        raise for_model_error(str(error)) from error
    except UnsupportedError as error:
        raise NotImplemented(str(error)) from error  # noqa: F901
    except Error as error:
        raise Fail(str(error)) from error
