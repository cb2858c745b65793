"""Why a model could not be downloaded, and what to do about each cause."""

import errno
from http import HTTPStatus

from wel_jax.errors import first_line

_USE_A_FOLDER = "download the model elsewhere and pass --config.encoder.name=FOLDER"


def cause_and_remedy(error: BaseException, repository: str) -> str:
    """Explain an error of the hub's client, as the end of a sentence and then a remedy.

    Args:
        error: What the client raised.
        repository: The model's name on the hub.
    """
    from huggingface_hub import constants, errors

    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__  # It says only that the cache could not stand in for the hub.
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", 0)

    if isinstance(error, errors.GatedRepoError):
        return (
            f"it is gated. Accept its terms at {constants.ENDPOINT}/{repository}, and then run"
            " `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return "it has no such revision. After the @, give one of its branches, tags or commits."
    if isinstance(error, errors.EntryNotFoundError):
        return "it has no config.json. Name a model that was saved by transformers."
    is_unknown = isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError)
    if is_unknown or status == HTTPStatus.NOT_FOUND:
        return (
            "there is no model of that name. Check its spelling, as in OWNER/MODEL, or the folder's"
            " path. For a private model, run `hf auth login` or set HF_TOKEN."
        )
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return (
            "the hub is limiting your requests. Wait five minutes, or set HF_TOKEN for a higher"
            " limit. Where many jobs start at once, let one of them fill the cache first."
        )
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return f"access was refused ({status}). Check HF_TOKEN and any proxy, or {_USE_A_FOLDER}."
    if status:
        return f"the hub failed with status {status}. Try again later, or {_USE_A_FOLDER}."
    if isinstance(error, errors.OfflineModeIsEnabled):
        return f"it is not in the cache, and HF_HUB_OFFLINE is set. Unset that, or {_USE_A_FOLDER}."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"its files cannot be saved ({first_line(error)}). Set HF_HOME to a larger disk."
    if isinstance(error, OSError) and error.filename:
        return f"its files cannot be saved ({first_line(error)}). Set HF_HOME to a folder of yours."
    return (
        f"the hub cannot be reached ({first_line(error)}). Check the network and HTTPS_PROXY, or"
        f" {_USE_A_FOLDER}."
    )
