"""`check`: the diagnosis of a user's own PyTorch model. Only this package imports torch."""

from ..errors import InputError


def require_torch() -> None:
    """Raises InputError, with the way to install it, if PyTorch is missing."""
    try:
        import torch  # noqa: F401
    except (ImportError, OSError) as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        state = "is not installed" if absent else f"does not load ({type(error).__name__})"
        raise InputError(
            f"check needs PyTorch, which {state}; in the initx checkout, run: "
            'pip install ".[torch]"'
        ) from None
